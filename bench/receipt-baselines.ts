// The two usual ways to count receipts in Firestore, as functions. Both read the receipt as rootlast does.
import { Firestore } from "@google-cloud/firestore";
import { http } from "@google-cloud/functions-framework";
import { createAnonymousAuthClient } from "../shared/adapters/google/emulator.ts";
import { createCloudStorageStore } from "../shared/adapters/google/storage.ts";

const { project, database } = JSON.parse(process.env.ROOTLAST_DEPLOYMENT_JSON!);
const authClient = await createAnonymousAuthClient();
const firestore = new Firestore({ projectId: project, databaseId: database, authClient });
const objects = createCloudStorageStore();
const runDocument = firestore.doc("runs/a");

function registerRecorder(
  name: string,
  record: (receipt: { work_id: string }) => Promise<unknown>,
): void {
  http(name, async (request, response) => {
    const { bucketId, objectId } = request.body.message.attributes;
    const stored = await objects.read(`gs://${bucketId}/${objectId}`);
    await record(JSON.parse(new TextDecoder().decode(stored?.bytes)));
    response.status(204).end();
  });
}

// The run's document holds only a count, so it stays small, and a duplicate delivery never locks it.
registerRecorder("transaction", (receipt) =>
  firestore.runTransaction(async (transaction) => {
    const receiptDocument = runDocument.collection("receipts").doc(receipt.work_id);
    if ((await transaction.get(receiptDocument)).exists) return;
    const done = (await transaction.get(runDocument)).get("done") ?? 0;
    transaction.create(receiptDocument, receipt).set(runDocument, { done: done + 1 });
  }),
);

// This baseline does less work than the others: it never detects that the run is complete.
registerRecorder("document", (receipt) =>
  runDocument.collection("receipts").doc(receipt.work_id).set(receipt),
);
