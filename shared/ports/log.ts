export type Log = (
  severity: "INFO" | "WARNING" | "ERROR",
  message: string,
  fields?: Readonly<Record<string, string | number | undefined>>,
) => void;
