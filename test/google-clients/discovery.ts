// Validates requests against the Dataproc discovery document that google-api-python-client ships.
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";

const DOCUMENT_GLOB =
  "../lib/python3.*/site-packages/googleapiclient/discovery_cache/documents/dataproc.v1.json";

export function loadDiscoveryValidator(python: string) {
  const [path] = globSync(join(python, "..", DOCUMENT_GLOB));
  const document = JSON.parse(readFileSync(path, "utf8"));

  function findValueErrors(value, schema, fieldPath): string[] {
    if (schema === undefined) return [`${fieldPath} is not a field`];
    if (schema.readOnly) return [`${fieldPath} is output only`];
    if (schema.$ref) return findValueErrors(value, document.schemas[schema.$ref], fieldPath);
    const actualType = Array.isArray(value) ? "array" : value === null ? "null" : typeof value;
    if (actualType !== schema.type.replace("integer", "number"))
      return [`${fieldPath} has type ${actualType}, expected ${schema.type}`];
    if (typeof value === "object") {
      return Object.entries(value).flatMap(([key, child]) => {
        const childSchema = schema.items ?? schema.additionalProperties ?? schema.properties[key];
        return findValueErrors(child, childSchema, `${fieldPath}.${key}`);
      });
    }
    const pattern =
      schema.pattern ??
      (schema.enum && `^(${schema.enum.join("|")})$`) ??
      (schema.format === "google-duration" ? String.raw`^\d+(\.\d+)?s$` : "");
    return new RegExp(pattern).test(value) ? [] : [`${fieldPath} is ${value}, expected ${pattern}`];
  }

  /** `methodPath` is relative to `projects`, such as `locations.batches.create`. */
  return function findRequestErrors(
    methodPath: string,
    parameters: object,
    body?: object,
  ): string[] {
    const resourceNames = methodPath.split(".");
    const methodName = resourceNames.pop();
    let resource = document.resources.projects;
    for (const name of resourceNames) resource = resource.resources[name];
    const method = resource.methods[methodName];
    return [
      ...method.parameterOrder
        .filter((name) => !(name in parameters))
        .map((name) => `${name} is required`),
      ...Object.entries(parameters).flatMap(([name, value]) =>
        findValueErrors(value, method.parameters[name], name),
      ),
      ...(body ? findValueErrors(body, method.request, "body") : []),
    ];
  };
}
