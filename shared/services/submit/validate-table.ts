import type { ResolvedConfig } from "../../config/resolve.ts";
import { createTableConfig } from "../../domain/run/batch-plan.ts";
import type { CodeInspector } from "../../ports/code-inspector.ts";
import { CONTRACT_VERSION } from "../../schema/plan.ts";
import type { ValidationContext } from "./validation-context.ts";

/**
 * Returns an inspector that has the run's table libraries, and that records each invalid type of
 * `storage.schema` in the diagnostics.
 */
export function createTableInspector(
  { config, work }: ResolvedConfig,
  { inspector, registry }: ValidationContext,
): CodeInspector | undefined {
  const table = createTableConfig(
    { plan_version: CONTRACT_VERSION, output: work.output },
    registry,
  );
  if (inspector === undefined || table === undefined) return inspector;
  return {
    ...inspector,
    async inspect(files, plugins, options) {
      const inspection = await inspector.inspect(files, plugins, { ...options, table });
      for (const { column, cause, fix } of inspection.table_problems ?? []) {
        config.diagnostics.reject(["storage", "schema", column], cause, fix);
      }
      return inspection;
    },
  };
}
