# Makes the server ask for a token, over TLS:
# SECRETS=~/nearvote-secrets docker compose -f docker-compose.yml -f deploy/compose.tls.yml up
services:
  server:
    environment:
      NEARVOTE_ALLOW_ANONYMOUS: "false"
      NEARVOTE_TOKEN_FILE: /run/secrets/tokens
      NEARVOTE_TLS_CERT: /run/secrets/cert.pem
      NEARVOTE_TLS_KEY: /run/secrets/key.pem
    secrets: [tokens, cert.pem, key.pem]

secrets:
  tokens:
    file: ${SECRETS:?name the folder that holds tokens, cert.pem and key.pem}/tokens
  cert.pem:
    file: ${SECRETS}/cert.pem
  key.pem:
    file: ${SECRETS}/key.pem
