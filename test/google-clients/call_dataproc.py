"""Usage: call_dataproc.py client|airflow HOST < requests.json. Prints what the calls return."""

import json
import sys

import grpc
from google.api_core.exceptions import GoogleAPICallError
from google.cloud import dataproc_v1
from google.cloud.dataproc_v1.services.batch_controller import (
    transports as batch_transports,
)
from google.cloud.dataproc_v1.services.job_controller import (
    transports as job_transports,
)

driver_name, host = sys.argv[1:]
channel = grpc.insecure_channel(host, options=[("grpc.enable_http_proxy", 0)])
batch_client = dataproc_v1.BatchControllerClient(
    transport=batch_transports.BatchControllerGrpcTransport(channel=channel)
)
job_client = dataproc_v1.JobControllerClient(
    transport=job_transports.JobControllerGrpcTransport(channel=channel)
)


def get_error_name(function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except GoogleAPICallError as error:
        return type(error).__name__
    return None


def call_with_client(batch_request, job_request):
    name = f"{batch_request.parent}/batches/{batch_request.batch_id}"
    operation_name = batch_client.create_batch(batch_request).operation.name
    batch = batch_client.get_batch(name=name)
    repeated_name = batch_client.create_batch(batch_request).operation.name
    batch_request.request_id = "another"
    results = {
        "state": batch.state.name,
        "operation_matches": batch.operation == operation_name == repeated_name,
        "duplicate_create": get_error_name(batch_client.create_batch, batch_request),
        "delete_while_live": get_error_name(batch_client.delete_batch, name=name),
    }
    batch_client.transport.operations_client.cancel_operation(operation_name)
    while (batch := batch_client.get_batch(name=name)).state.name == "CANCELLING":
        pass
    results["history"] = [entry.state.name for entry in [*batch.state_history, batch]]
    batch_client.delete_batch(name=name)
    results["get_after_delete"] = get_error_name(batch_client.get_batch, name=name)

    job_name = {"project_id": job_request.project_id, "region": job_request.region}
    job_name["job_id"] = job_client.submit_job(job_request).reference.job_id
    results["job_state"] = job_client.cancel_job(**job_name).status.state.name
    return results


def call_with_airflow(batch_request, job_request):
    from airflow.providers.google.cloud.hooks.dataproc import DataprocHook

    class LoopbackHook(DataprocHook):
        def get_batch_client(self, region=None):
            return batch_client

        def get_job_client(self, region=None):
            return job_client

    hook = LoopbackHook()
    location = {"project_id": job_request.project_id, "region": job_request.region}
    results = {}
    for batch_id in ["succeeds", "fails"]:
        hook.create_batch(batch=batch_request.batch, batch_id=batch_id, **location)
        batch = hook.wait_for_batch(batch_id=batch_id, wait_check_interval=0, **location)
        results[batch_id] = {
            "state": batch.state.name,
            "milli_dcu_seconds": batch.runtime_info.approximate_usage.milli_dcu_seconds,
            "is_not_ready": hook.check_error_for_resource_is_not_ready_msg(batch.state_message),
        }
        hook.delete_batch(batch_id=batch_id, **location)
    job_id = hook.submit_job(job=job_request.job, **location).reference.job_id
    hook.wait_for_job(job_id=job_id, wait_time=0, **location)
    results["job_state"] = hook.get_job(job_id=job_id, **location).status.state.name
    return results


requests = json.load(sys.stdin)
call_dataproc = {"client": call_with_client, "airflow": call_with_airflow}[driver_name]
output = call_dataproc(
    dataproc_v1.CreateBatchRequest.from_json(json.dumps(requests["batch"])),
    dataproc_v1.SubmitJobRequest.from_json(json.dumps(requests["job"])),
)
print(json.dumps(output))
