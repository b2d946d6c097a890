import { expect, it } from "vitest";
import { RUNTIMES } from "../../../shared/config/spark.ts";
import { selectJavaHome } from "../../../shared/executors/local-spark/java.ts";

const selectHome = (runtimeVersion: string, versions: number[]) =>
  selectJavaHome(
    versions.map((version) => ({ home: `/java/${version}`, version })),
    RUNTIMES.get(runtimeVersion)!,
  );

it("prefers the runtime's Java, and skips versions that its Spark does not support", () => {
  expect(selectHome("2.3", [25, 21, 11, 17])).toBe("/java/17");
  expect(selectHome("3.0", [25, 17, 21])).toBe("/java/21");
  expect(selectHome("3.0", [25, 11, 17])).toBe("/java/17");
});

it("names the command that installs a suitable Java", () => {
  expect(() => selectHome("2.3", [25])).toThrow(
    expect.objectContaining({
      message: "Spark 3.5.3 requires Java 17 or 11; found 25.",
      remedy: expect.stringContaining("sudo apt install openjdk-17-jre-headless"),
    }),
  );
});
