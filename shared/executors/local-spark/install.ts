import { join } from "node:path";
import { buildOnce } from "../../adapters/python/cache.ts";
import { installPackages } from "../../adapters/python/environment.ts";
import { formatPythonInstallRemedy } from "../../adapters/python/python-remedy.ts";
import { installUv } from "../../adapters/python/uv.ts";
import type { Runtime } from "../../config/spark.ts";
import { getErrorMessage, PermanentError } from "../../util/errors.ts";

/** PySpark 3.5 predates NumPy 2 and pandas 3, and imports distutils, which setuptools supplies. */
const SPARK_3_LIBRARIES = ["numpy<2", "pandas<2.3", "pyarrow<21", "setuptools"];
const SPARK_4_LIBRARIES = ["numpy", "pandas<3", "pyarrow"];
/** A receipt needs a CRC32C, and the supervisor needs psutil. */
const COMMON_LIBRARIES = ["google-crc32c", "psutil"];

/** Returns a virtual environment with the runtime's Python and PySpark, installed on first use. */
export function installSpark({ spark, python }: Runtime): Promise<string> {
  const requirements = [
    `pyspark==${spark}`,
    ...(spark.startsWith("3.") ? SPARK_3_LIBRARIES : SPARK_4_LIBRARIES),
    ...COMMON_LIBRARIES,
  ];
  return buildOnce({
    kind: "spark",
    inputs: [python, requirements],
    description: `PySpark ${spark} on Python ${python}`,
    remedy: "If the package index is unreachable, set UV_DEFAULT_INDEX to a mirror of it.",
    requiredFile: "bin/python",
    async build(directory, runStep) {
      const uv = await installUv();
      await runStep(uv, "venv", "--quiet", "--no-project", "--python", python, directory).catch(
        (error: unknown) => {
          throw new PermanentError(getErrorMessage(error), formatPythonInstallRemedy(python));
        },
      );
      await installPackages(runStep, uv, join(directory, "bin/python"), ...requirements);
    },
  });
}
