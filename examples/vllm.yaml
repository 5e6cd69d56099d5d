# vLLM's queues in us-west-2, which run on Buildkite's Elastic Stack. The facts are from vllm-project/ci-infra.
# Its queues in us-east-1, and those of its release and benchmark clusters, would each be a further fleet.
# The GPU pools get a driver, in place of the image that vLLM makes by hand. Jobs build and test in containers.
name: vllm-ci
region: us-west-2
ci:
  buildkite: {token_parameter: /bk_agent_token_cluster_ci}

x-secrets: &secrets [ci_hf_token, bk_analytics_token]
x-public-login: &public-login
  Effect: Allow
  Action: [ecr-public:GetAuthorizationToken, sts:GetServiceBearerToken]
  Resource: "*"
x-public-push: &public-push
  - ecr-public:BatchCheckLayerAvailability
  - ecr-public:CompleteLayerUpload
  - ecr-public:InitiateLayerUpload
  - ecr-public:PutImage
  - ecr-public:UploadLayerPart
x-premerge: &premerge
  # Pull requests are built and tested here, so a fork's code gets these grants and both secrets.
  admit: {forks: true}
  permissions:
    secrets: *secrets
    s3: {read: [vllm-build-sccache]}
    ecr:
      pull: ["arn:aws:ecr:us-east-1:936637512419:repository/vllm-ci-postmerge-cache"]
      push: ["arn:aws:ecr:us-east-1:936637512419:repository/vllm-ci-test-cache"]
    statements:
      - *public-login
      - {Effect: Allow, Action: *public-push, Resource: "arn:aws:ecr-public::936637512419:repository/vllm-ci-test-repo"}
x-postmerge: &postmerge
  # The Elastic Stack lets any job ask for these queues.
  admit: {refs: [main, releases/*, v*]}
  permissions:
    secrets: *secrets
    s3: {write: [vllm-build-sccache, vllm-wheels, vllm-wheels-dev]}
    ecr: {push: ["arn:aws:ecr:us-east-1:936637512419:repository/vllm-ci-postmerge-cache"]}
    statements:
      - *public-login
      - Effect: Allow
        Action: *public-push
        Resource:
          - arn:aws:ecr-public::936637512419:repository/vllm-ci-test-repo
          - arn:aws:ecr-public::936637512419:repository/vllm-ci-postmerge-repo
          - arn:aws:ecr-public::936637512419:repository/vllm-*release-repo
x-gpu: &gpu
  admit: {forks: true}
  permissions: {secrets: *secrets, statements: [*public-login]}

defaults:
  os: amazon-linux-2023
  gcc: false
  docker: true
  disk: 512
  size: {max: 10}

pools:
  small_cpu_queue_premerge: {<<: *premerge, instance: r6in.large, size: {max: 40}}
  medium_cpu_queue_premerge: {<<: *premerge, instance: r6in.4xlarge, size: {max: 40}}
  cpu_queue_premerge: {<<: *premerge, instance: r6in.16xlarge}
  arm64_cpu_queue_premerge: {<<: *premerge, instance: r7g.16xlarge}
  small_cpu_queue_postmerge: {<<: *postmerge, instance: r6in.large}
  cpu_queue_postmerge: {<<: *postmerge, instance: r6in.16xlarge}
  arm64_cpu_queue_postmerge: {<<: *postmerge, instance: r7g.16xlarge}
  gpu_1_queue: {<<: *gpu, instance: g6.4xlarge, size: {max: 208}}
  gpu_4_queue: {<<: *gpu, instance: g6.12xlarge, size: {min: 1, max: 64}, idle_timeout: 20m}
