#!/usr/bin/env bash
# Lets a repository's workflows sign in to this AWS account: restricts the environment `fleet` to the default
# branch, applies this folder, and stores the roles in the repository's variables. It is safe to repeat.
# It needs gh, signed in as an administrator of the repository, the AWS CLI, and Terraform or OpenTofu.
set -euo pipefail

fail() {
  echo "$*" >&2
  exit 1
}

[[ ${1:-} =~ ^[[:alnum:]_-]+/[[:alnum:]_.-]+$ ]] || fail "Usage: setup.sh OWNER/NAME [ARGUMENTS OF terraform apply]"
terraform=${FLEET_TERRAFORM:-$(command -v terraform || command -v tofu || echo terraform)}
for program in gh aws "$terraform"; do
  command -v "$program" >/dev/null || fail "$program is not on PATH."
done
terraform() { command "$terraform" -chdir="$folder" "$@"; }
folder=$(dirname "$0")

# IAM compares the subject letter for letter, so every part of it comes from GitHub.
facts=$(gh api "repos/$1" --jq '[.full_name, .owner.id, .id, .default_branch] | @tsv')
read -r repository owner_id repository_id branch <<<"$facts"
shift

if [[ $(gh api "repos/$repository/actions/oidc/customization/sub" --jq '.use_default') == false ]]; then
  echo "Warning: $repository customizes its OIDC subject. The roles trust only GitHub's default one." >&2
fi

# Before the roles exist: GitHub would create the environment on first use, open to every branch.
environment=repos/$repository/environments/fleet
existing=$(gh api --paginate "repos/$repository/environments" --jq '.environments[].name')
if ! grep -qix fleet <<<"$existing"; then
  gh api --silent --method PUT "$environment" \
    -F 'deployment_branch_policy[protected_branches]=false' -F 'deployment_branch_policy[custom_branch_policies]=true' ||
    fail "The environment could not be restricted to $branch. In a private repository that takes a paid GitHub plan."
  gh api --silent --method POST "$environment/deployment-branch-policies" -f "name=$branch"
elif [[ $(gh api "$environment" --jq '.deployment_branch_policy == null') == true ]]; then
  fail "Every branch may use the environment fleet, and would get the apply role. Restrict it to $branch in the repository's settings."
fi

terraform init -input=false

# An account has one provider for GitHub. If this folder made it, it must go on owning it, or it would be deleted.
providers=$(aws iam list-open-id-connect-providers --output text)
owned=$(terraform show -no-color)
create_provider=true
if [[ $providers == *oidc-provider/token.actions.githubusercontent.com* && $owned != *aws_iam_openid_connect_provider.github* ]]; then
  create_provider=false
fi

terraform apply -var "repository=$repository" -var "owner_id=$owner_id" -var "repository_id=$repository_id" \
  -var "branch=$branch" -var "create_provider=$create_provider" "$@"

for role in plan apply; do
  arn=$(terraform output -raw "${role}_role")
  gh variable set "FLEET_$(tr '[:lower:]' '[:upper:]' <<<"$role")_ROLE" --repo "$repository" --body "$arn"
done
echo "Done. The apply workflow must name the branch $branch. Keep $folder/terraform.tfstate, to change the roles later."
