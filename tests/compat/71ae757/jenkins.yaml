name: released-jenkins
region: eu-central-1
state: {bucket: acme-state, key: ci/jenkins.tfstate}
ci:
  jenkins:
    ssh_public_key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f
    credentials_id: workers
    url: https://jenkins.example
    allow_from: [10.0.0.0/16]
    controller: true
    private_key_parameter: /ci/jenkins-key
pools:
  cpu: {os: debian-12, instance: c7g.large, size: {min: 1, max: 4, spare: 1}, warm: 1, max_jobs: 20}
  bare:
    os: amazon-linux-2023
    instance: g6.xlarge
    image: {owner: self, name: ci-linux-*}
    spot: 70%
    gcc: false
    docker: true
