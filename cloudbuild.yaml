# Tests the checkout, builds and qualifies the worker image, deploys the functions, and then sets the
# default image. `npm run deploy` submits this build; docs/deploy.md shows the gcloud command.
steps:
  - id: test
    name: &node node:26-trixie
    script: |
      #!/bin/bash
      set -euo pipefail
      apt-get update && apt-get install --yes --no-install-recommends python3-venv
      npm ci
      npm test
      npm run build

  - id: read-deployment
    name: &terraform hashicorp/terraform:1.17
    dir: terraform/example
    script: |
      #!/bin/sh
      set -eu
      terraform init -input=false -backend-config="bucket=$PROJECT_ID-rootlast-state"
      terraform output -json deployment >../../deployment.json

  # Tags in the repository are immutable, and BUILD_ID makes this one unique.
  - id: create-image-tag
    name: *node
    script: |
      #!/bin/bash
      set -euo pipefail
      repository=$(node -p 'require("./deployment.json").image_repository')
      echo "$repository/worker:$(date -u +%Y%m%d)-$BUILD_ID" >image-tag

  - id: build-image
    name: gcr.io/cloud-builders/docker
    script: |
      #!/bin/bash
      set -euo pipefail
      docker build --tag "$(cat image-tag)" worker
      docker push "$(cat image-tag)"

  - id: qualify-image
    name: *node
    script: |
      #!/bin/bash
      set -euo pipefail
      apt-get update && apt-get install --yes --no-install-recommends python3-venv
      node bin/rootlast.js --deployment deployment.json image resolve "$(cat image-tag)" >image-digest
      node bin/rootlast.js --deployment deployment.json image qualify "$(cat image-digest)"

  # The deploy service account can read and update only the functions, hence -refresh=false.
  # A change to any other resource fails here, and needs `npm run deploy`.
  - id: deploy-functions
    name: *terraform
    dir: terraform/example
    script: |
      #!/bin/sh
      set -eu
      terraform apply -input=false -auto-approve -refresh=false

  - id: set-default-image
    name: *node
    script: |
      #!/bin/bash
      set -euo pipefail
      node bin/rootlast.js --deployment deployment.json image qualify "$(cat image-digest)" --default

options:
  # Cloud Build requires a logging option when a build has a user-specified service account.
  logging: CLOUD_LOGGING_ONLY
  automapSubstitutions: true

timeout: 3600s
