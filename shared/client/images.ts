import { randomUUID } from "node:crypto";
import {
  loadImageBuilds,
  loadImageRegistry,
  loadLocalWorker,
  loadRequirementsResolver,
} from "../app/wiring.ts";
import { listObjects, writeIfAbsent } from "../ports/object-operations.ts";
import type { LockRequest, LockWithFiles } from "../ports/requirements-resolver.ts";
import type { Deployment } from "../schema/deployment.ts";
import {
  formatLock,
  getLockedFileUri,
  getLockedImageUri,
  type LockedImage,
  summarizeLock,
} from "../schema/requirements-lock.ts";
import { ProbeResult } from "../schema/worker-responses.ts";
import { getQualifiedImageUri, QualifiedImage } from "../schema/worker.ts";
import { readLockedImage } from "../store/locked-images.ts";
import { retryOnConflict } from "../util/concurrency.ts";
import { catchPermanentError, PermanentError } from "../util/errors.ts";
import { sha256 } from "../util/hash.ts";
import { encodeIndentedJson, tryParseJson } from "../util/json.ts";
import { formatTime } from "../util/time.ts";
import { createValidationError } from "./errors.ts";
import type { Session } from "./session.ts";

/** The name under which cloudbuild.yaml pushes the image to the deployment's repository. */
const WORKER_IMAGE_NAME = "worker";

export interface ListedImage {
  readonly image: string;
  readonly tags: readonly string[];
  readonly uploaded_at: string;
  readonly qualified: boolean;
  readonly default: boolean;
}

/** An error in the requirements is invalid input, not a failure of the command. */
export async function rejectRequirementsError<T>(call: Promise<T>): Promise<T> {
  const result = await catchPermanentError(call);
  if (result instanceof PermanentError) throw createValidationError(result.message, result.remedy);
  return result;
}

/** The images of one deployment. `log` receives the URL of each build's log. */
export class Images {
  readonly #session: Session;
  readonly #buildOptions: { signal: AbortSignal; log: (text: string) => void };

  constructor(session: Session, log: (text: string) => void) {
    this.#session = session;
    this.#buildOptions = { signal: session.closeSignal, log };
  }

  /** `name` is a tag of the worker's image, or a full reference. Returns the reference by digest. */
  async resolve(name: string): Promise<string> {
    const reference = name.includes("/")
      ? name
      : `${(await this.#requireDeployment()).image_repository}/${WORKER_IMAGE_NAME}:${name}`;
    const { findImage, isImage } = await loadImageRegistry();
    if (!isImage(reference)) {
      throw createValidationError(
        `${name} is neither a tag nor an image in Artifact Registry`,
        "Give a tag, or REGION-docker.pkg.dev/PROJECT/REPOSITORY/NAME with :TAG or @sha256:DIGEST.",
      );
    }
    const image = await findImage(reference);
    if (image) return image;
    throw createValidationError(
      `There is no image ${reference}`,
      "`rootlast image list` shows the images.",
    );
  }

  /** Newest first. */
  async list(): Promise<ListedImage[]> {
    const { image_repository, images_uri } = await this.#requireDeployment();
    const { objects } = await this.#session.openCloud();
    const { listImages } = await loadImageRegistry();
    const [images, defaultRecord, records] = await Promise.all([
      listImages(image_repository),
      this.#readRecord(),
      listObjects(objects, [`${images_uri}/`]),
    ]);
    const recordUris = new Set(records.map(({ uri }) => uri));
    return images
      .map(({ uri, tags, uploadTime }) => ({
        image: uri,
        tags,
        uploaded_at: formatTime(Date.parse(uploadTime)),
        qualified: recordUris.has(getQualifiedImageUri(images_uri, uri)),
        default: uri === defaultRecord?.image,
      }))
      .toSorted((a, b) => b.uploaded_at.localeCompare(a.uploaded_at));
  }

  /** A digest's content is immutable, so an image that is already qualified is not run again. */
  async qualify(name: string, { makeDefault = false } = {}): Promise<QualifiedImage> {
    const image = await this.resolve(name);
    let record = await this.#readRecord(image);
    if (record?.image !== image) {
      record = await this.#testImage(image);
      await this.#writeRecord(record, image);
    }
    if (makeDefault) await this.#writeRecord(record);
    return record;
  }

  /** Resolves requirements for the default image's Python. */
  async getLock(request: Omit<LockRequest, "image">): Promise<LockWithFiles> {
    const { description: image } = await this.#requireDefault();
    const { getLock } = await loadRequirementsResolver();
    return rejectRequirementsError(getLock({ ...request, image }));
  }

  /**
   * Returns a qualified image that has the lock of the requirements, and the key of its record. It
   * adds the lock to the default image, unless such an image exists.
   */
  async prepare(request: Omit<LockRequest, "image">): Promise<{ key?: string; image: string }> {
    const { images_uri } = await this.#requireDeployment();
    const { objects } = await this.#session.openCloud();
    const base = await this.#requireDefault();
    const { inputs } = request;
    // Every machine uses the lock that the first one resolved.
    const shared = await readLockedImage(images_uri, inputs.sha256, objects);
    const locked = await this.getLock(
      request.earlier
        ? request
        : {
            inputs,
            earlier: shared && summarizeLock(shared.lock),
            stored: shared?.base === base.image ? shared : undefined,
          },
    );
    const { lock } = locked;
    const lockKey = sha256(summarizeLock(lock).sha256 + base.image);
    const key = sha256(lockKey + inputs.sha256);
    const existing = await readLockedImage(images_uri, key, objects);
    if (existing) return { key, image: existing.image };

    const isInBase = lock.packages.every(
      ({ name, version, file, url }) =>
        !file && !url && base.description.packages[name] === version,
    );
    const image = isInBase
      ? base.image
      : ((await readLockedImage(images_uri, lockKey, objects))?.image ??
        (await this.#buildImage(locked, base.image)));
    for (const bytes of locked.files.values()) {
      await writeIfAbsent(objects, getLockedFileUri(images_uri, sha256(bytes)), bytes);
    }
    const record: LockedImage = { version: 1, image, base: base.image, lock };
    const writes = [lockKey, inputs.sha256, key].map((imageKey) =>
      this.#overwriteObject(getLockedImageUri(images_uri, imageKey), record),
    );
    const result = await catchPermanentError(Promise.all(writes));
    if (!(result instanceof PermanentError)) return { key, image };
    // A submitter cannot write records. The functions then check the default image themselves.
    if (isInBase && inputs.isStandalone) return { image };
    throw result;
  }

  async #buildImage({ lock, files }: LockWithFiles, base: string): Promise<string> {
    const deployment = await this.#requireDeployment();
    const { objects } = await this.#session.openCloud();
    const day = formatTime(Date.now()).slice(0, 10).replaceAll("-", "");
    const tag = `${day}-requirements-${randomUUID().slice(0, 8)}`;
    const { zipSync } = await import("fflate");
    const requirements = {
      ...Object.fromEntries(files),
      "requirements.txt": Buffer.from(formatLock(lock)),
    };
    const sourceUri = `${deployment.images_uri}/builds/${tag}.zip`;
    const generation = await objects.write(
      sourceUri,
      zipSync({ requirements }, { level: 0 }),
      null,
    );
    const tagged = `${deployment.image_repository}/${WORKER_IMAGE_NAME}:${tag}`;
    const { addRequirements } = await loadImageBuilds();
    try {
      await addRequirements({ base, tagged, sourceUri }, deployment, this.#buildOptions);
    } finally {
      if (generation) await objects.delete(sourceUri, generation);
    }
    return (await this.qualify(tagged)).image;
  }

  async #requireDefault(): Promise<QualifiedImage> {
    const record = await this.#readRecord();
    if (record) return record;
    const fix = "Run `rootlast image qualify IMAGE --default` first.";
    throw createValidationError("The deployment has no default image to build on", fix);
  }

  async #testImage(image: string): Promise<QualifiedImage> {
    // Runs first, so that no build is billed if this machine cannot run the worker.
    const expected = ProbeResult.parse(await (await loadLocalWorker()).callWorker("probe", {}));
    const { probeImage } = await loadImageBuilds();
    const deployment = await this.#requireDeployment();
    const { description, probe } = await probeImage(image, deployment, this.#buildOptions);
    if (probe.sha256 !== expected.sha256) {
      throw new PermanentError(
        `${image} is not qualified: its test record hashes to ${probe.sha256}, and the one generated here to ${expected.sha256}`,
        `The image has worker ${description.worker_version} and NumPy ${description.packages.numpy}. ` +
          "Qualify it with the rootlast that it was built from, or build it again from this one.",
      );
    }
    return { version: 1, image, qualified_at: formatTime(Date.now()), description };
  }

  /** Without `image`, reads the default image's record. */
  async #readRecord(image?: string): Promise<QualifiedImage | undefined> {
    const uri = getQualifiedImageUri((await this.#requireDeployment()).images_uri, image);
    const content = await (await this.#session.openCloud()).objects.read(uri);
    return content && tryParseJson(QualifiedImage, content.bytes);
  }

  /** Without `image`, writes the default image's record. */
  async #writeRecord(record: QualifiedImage, image?: string): Promise<void> {
    const uri = getQualifiedImageUri((await this.#requireDeployment()).images_uri, image);
    await this.#overwriteObject(uri, record);
  }

  async #overwriteObject(uri: string, record: object): Promise<void> {
    const { objects } = await this.#session.openCloud();
    await retryOnConflict(uri, async () => {
      const generation = (await objects.stat(uri))?.generation ?? null;
      return (await objects.write(uri, encodeIndentedJson(record), generation)) ?? "conflict";
    });
  }

  async #requireDeployment(): Promise<Deployment> {
    const deployment = await this.#session.getDeployment();
    if (deployment) return deployment;
    throw createValidationError(
      "Images belong to a deployment, and none is named",
      "Give --deployment FILE, or set ROOTLAST_DEPLOYMENT.",
    );
  }
}
