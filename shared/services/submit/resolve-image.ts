import type { ResolvedConfig } from "../../config/resolve.ts";
import type { ObjectStore } from "../../ports/object-store.ts";
import type { Deployment } from "../../schema/deployment.ts";
import { CONTRACT_VERSION } from "../../schema/plan.ts";
import { createRejection, type Rejection } from "../../schema/problem.ts";
import type { Code } from "../../schema/spec.ts";
import {
  getQualifiedImageUri,
  QualifiedImage,
  type WorkerDescription,
} from "../../schema/worker.ts";
import { catchPermanentError, PermanentError } from "../../util/errors.ts";
import { tryParseJson } from "../../util/json.ts";
import type { KeyPath } from "../../util/tree.ts";
import type { ValidatedRequirements } from "./validate-requirements.ts";
import { rejectUnreadable, type ValidationContext } from "./validation-context.ts";

interface ResolvedImage {
  readonly uri: string | null;
  readonly isDefault: boolean;
  /** Known only for a qualified image. */
  readonly worker?: WorkerDescription;
}

const NO_IMAGE: ResolvedImage = { uri: null, isDefault: false };

/** Replaces the default image where its record cannot be read. */
const PLACEHOLDER_IMAGE = `default-image.invalid/rootlast/worker@sha256:${"0".repeat(64)}`;

const QUALIFY_FIX =
  "Qualify one with `rootlast image qualify IMAGE`, or build one with `rootlast image build CONFIG`.";

const REBUILD_FIX =
  "Rebuild the image with this version of rootlast: `npm run deploy -- PROJECT` for the default image, or `rootlast image build CONFIG` for your own.";

/** Selects the image that would run the batch. */
export async function resolveImage(
  resolved: ResolvedConfig,
  context: ValidationContext,
  lockedImage?: ValidatedRequirements["image"],
): Promise<ResolvedImage> {
  const { config, executor } = resolved;
  const { diagnostics, dataproc } = config;
  if (!executor.supportsImages) {
    rejectIfQualifiedImageRequired(resolved);
    return NO_IMAGE;
  }
  const requested = dataproc.values.image_uri;
  const at = dataproc.getKeyPath("image_uri");
  const unqualified = { uri: requested ?? null, isDefault: false };
  // The user's program can run in any image, or in none.
  if (config.task.program !== "worker") return unqualified;
  if (requested !== undefined && !requested.includes("@sha256:")) {
    const fix = `Run \`rootlast image resolve ${requested}\`, and write the digest that it prints.`;
    diagnostics.reject(at, "is a tag, which is mutable, but a dataset run requires a digest", fix);
  }
  if (diagnostics.hasError(at)) return unqualified;
  if (context.offline) {
    diagnostics.skipCheck(
      requested === undefined
        ? "The default image was not looked up, so a placeholder is used. `rootlast plan` checks it. Without a deployment, set executor.dataproc.image_uri."
        : "Whether the image is qualified, what it contains and whether its worker is current were not looked up. `rootlast plan` checks them.",
    );
    return requested === undefined ? { uri: PLACEHOLDER_IMAGE, isDefault: true } : unqualified;
  }
  const { deployment } = context.environment;
  if (deployment) {
    const lockedUri = lockedImage === "pending" ? undefined : lockedImage?.uri;
    const image = await resolveDeploymentImage(deployment, lockedUri, resolved, context.objects);
    // The default image does not describe the one that will be built on it.
    return lockedImage === "pending" ? { ...image, worker: undefined } : image;
  }
  const fix = "Name an image of rootlast's worker by digest: only a deployment has a default.";
  diagnostics.requireValue(at, requested, fix);
  rejectIfQualifiedImageRequired(resolved);
  return unqualified;
}

async function resolveDeploymentImage(
  deployment: Deployment,
  lockedUri: string | undefined,
  resolved: ResolvedConfig,
  objects: ObjectStore,
): Promise<ResolvedImage> {
  const { diagnostics, dataproc } = resolved.config;
  const requested = dataproc.values.image_uri;
  const at = dataproc.getKeyPath("image_uri");
  const recordUri = getQualifiedImageUri(deployment.images_uri, requested ?? lockedUri);
  const content = await catchPermanentError(objects.read(recordUri));
  if (content instanceof PermanentError)
    return rejectUnreadable(at, content, diagnostics) ?? NO_IMAGE;
  if (content !== undefined) {
    const record = tryParseJson(QualifiedImage, content.bytes);
    if (record === undefined) {
      diagnostics.reject(at, `${recordUri} is not a qualified image's record`, QUALIFY_FIX);
      return NO_IMAGE;
    }
    checkContractVersions(record.description, at, resolved);
    return { uri: requested ?? record.image, isDefault: !requested, worker: record.description };
  }
  if (requested === undefined) {
    diagnostics.reject(at, "is not set, and the deployment has no default image yet", QUALIFY_FIX);
  } else if (!deployment.policy.allow_unqualified_images) {
    const fix = `Run \`rootlast image qualify ${requested}\`.`;
    diagnostics.reject(
      at,
      "is not qualified, and the deployment allows only qualified images",
      fix,
    );
  }
  rejectIfQualifiedImageRequired(resolved);
  return { uri: requested ?? null, isDefault: false };
}

export function checkPlanVersion(
  planVersion: number,
  { code, imagePlanVersions }: { code: Code; imagePlanVersions?: readonly number[] | undefined },
): Rejection | undefined {
  if (imagePlanVersions?.includes(planVersion) ?? true) return undefined;
  return createRejection(
    "executor.dataproc.image_uri",
    `this run needs contract version ${planVersion}, but the image ${code.image} implements ${imagePlanVersions?.join(", ")}`,
    REBUILD_FIX,
  );
}

function checkContractVersions(
  worker: WorkerDescription,
  at: KeyPath,
  { config: { diagnostics, dataproc }, work }: ResolvedConfig,
): void {
  const checkVersion = (name: string, required: number, implemented: readonly number[]): void => {
    if (implemented.includes(required)) return;
    const cause = `this run needs ${name} version ${required}, but the image implements ${implemented.join(", ") || "none"}`;
    diagnostics.reject(at, cause, REBUILD_FIX);
  };
  // A run that exists may need version 1, so `submitRun` checks the exact version.
  if (!worker.contract_versions.includes(1))
    checkVersion("contract", CONTRACT_VERSION, worker.contract_versions);
  const version = dataproc.values.observation_contract_version;
  const isValid = !diagnostics.hasError(dataproc.getKeyPath("observation_contract_version"));
  if (work.qualifiedImageRequiredBy !== undefined && version !== undefined && isValid) {
    checkVersion("observation contract", version, worker.observation_contract_versions);
  }
}

function rejectIfQualifiedImageRequired({ config, work }: ResolvedConfig): void {
  const at = work.qualifiedImageRequiredBy;
  if (at === undefined) return;
  const fix = `They run on Dataproc Serverless in a deployment. ${QUALIFY_FIX}`;
  config.diagnostics.reject(at, "need a qualified image, and this run has none", fix);
}
