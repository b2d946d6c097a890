export interface SecretStore {
  /** The text of a Secret Manager version, such as `projects/p/secrets/s/versions/1`. */
  read(version: string): Promise<string>;
}
