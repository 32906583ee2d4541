// Two processes send each other device buffers through UCX. UCX_TLS chooses the transports.
#include <sys/socket.h>
#include <sys/wait.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#include "device.h"

static ucp_worker_h worker;
static int line;

static void progress(void) {
  if (!ucp_worker_progress(worker)) usleep(200);
}

static void finish(ucs_status_ptr_t request) {
  CHECK(!UCS_PTR_IS_ERR(request));
  if (!request) return;
  while (ucp_request_check_status(request) == UCS_INPROGRESS) progress();
  CHECK(ucp_request_check_status(request) == UCS_OK);
  ucp_request_free(request);
}

// The other may need this worker's answers until it gets here too.
static void meet(void) {
  char byte = 0;
  CHECK(send(line, &byte, 1, 0) == 1);
  while (recv(line, &byte, 1, MSG_DONTWAIT) < 0) progress();
}

static ucp_ep_h connect_to_other(void) {
  static char theirs[1 << 16];
  ucp_address_t *own;
  size_t bytes;
  ucp_ep_h endpoint;
  CHECK(!ucp_worker_get_address(worker, &own, &bytes));
  CHECK(send(line, own, bytes, 0) == bytes && recv(line, theirs, sizeof theirs, 0) > 0);
  ucp_ep_params_t to = {UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, (ucp_address_t *)theirs};
  CHECK(!ucp_ep_create(worker, &to, &endpoint));
  ucp_worker_release_address(worker, own);
  return endpoint;
}

int main(void) {
  int ends[2], status;
  CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
  int rank = fork() == 0, other = !rank;
  line = ends[rank];
  close(ends[other]);

  ucp_context_h context;
  ucp_request_param_t plain = {0};
  CHECK(!ucp_init(&(ucp_params_t){UCP_PARAM_FIELD_FEATURES, UCP_FEATURE_TAG}, NULL, &context));
  CHECK(!ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker));
  ucp_ep_h endpoint = connect_to_other();
  // In the second round addresses come again with new memory, which UCX's caches must notice.
  for (int step = 0; step < 2 * SIZES; step++) {
    size_t bytes = sizes[step % SIZES];
    void *sent = device_buffer(rank, bytes, 2 * step + rank), *received = device_buffer(rank, bytes, -1);
    ucs_status_ptr_t receipt = ucp_tag_recv_nbx(worker, received, bytes, step, -1, &plain);
    finish(ucp_tag_send_nbx(endpoint, sent, bytes, step, &plain));
    finish(receipt);
    expect_words_and_free(sent, bytes, 2 * step + rank);
    expect_words_and_free(received, bytes, 2 * step + other);
  }
  meet();
  finish(ucp_ep_close_nbx(endpoint, &plain));
  meet();
  ucp_worker_destroy(worker);
  ucp_cleanup(context);
  if (rank) return 0;
  CHECK(wait(&status) > 0 && status == 0);
  return passed();
}
