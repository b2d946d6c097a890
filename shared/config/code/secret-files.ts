// Files that hold credentials. They are never staged, and their hashes are never published.

const SECRET_PATHS = [
  /(?:\.env|(?:^|\/)\.env[._-][^/]*|(?:^|\/)\.envrc)$/i,
  /\.(?:pem|key|p8|p12|pfx|jks|keystore|ppk)$/i,
  /(?:^|\/)id_(?:rsa|dsa|ecdsa|ed25519)$/,
  /(?:^|\/)\.(?:netrc|npmrc|pypirc|pgpass|git-credentials|boto)$/,
  /(?:^|\/)\.(?:ssh|aws|gnupg|azure|kube|docker|config\/gcloud)\//,
  /(?:^|\/)(?:(?:[^/]*[_.-])?credentials|client_secret[^/]*|secrets)\.(?:json|toml|ya?ml)$/i,
];

/** A service account's JSON key contains the first, and a user's OAuth credentials the second. */
const SECRET_CONTENT =
  /-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn])+[\w+/]|"type":\s*"authorized_user"/;

export function isSecretPath(path: string): boolean {
  return SECRET_PATHS.some((pattern) => pattern.test(path));
}

export function hasSecretContent(bytes: Uint8Array): boolean {
  return SECRET_CONTENT.test(
    Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString("latin1"),
  );
}
