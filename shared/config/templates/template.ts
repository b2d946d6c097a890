/** Returns the text of each file, by its path relative to the new directory. */
export type Template = (runId: string) => {
  readonly "config.yaml": string;
  readonly [path: string]: string;
};
