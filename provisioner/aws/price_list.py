from provisioner.aws.prices import API_REGION as API_REGION
