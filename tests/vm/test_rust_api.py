"""Those tests of runtime/tests/api that need nothing of the software GPU but its chip."""

import json
from functools import cache

import pytest

from tests.harness.cargo import cargo

from .support.cells import FOR_CLIENTS, SAMPLE_PAIR, on

ON_ANY_CHIP = """
    arguments::untyped_arguments_are_checked_at_each_dispatch
    arguments::an_impossible_launch_is_refused_and_the_queue_goes_on
    caches::the_host_and_the_kernels_see_each_others_writes
    commands::commands_repeat_in_order_in_a_batch_that_outgrows_the_queue
    commands::each_submission_waits_for_other_queues_and_holds_up_the_host
    failures::a_write_out_of_bounds_loses_the_gpu
    failures::a_trap_or_an_illegal_instruction_loses_only_its_queue
    failures::a_breakpoint_goes_on_without_a_debugger
    failures::a_queue_that_waits_for_failed_work_fails_too
    failures::failed_work_spoils_what_it_writes_and_releases_what_it_reads
    failures::a_full_queue_reports_a_failure_instead_of_blocking
    fork::a_child_reads_host_memory_and_gets_errors_and_the_parent_goes_on
    globals::constructors_run_once_and_destructors_with_the_last_kernel
    globals::destructors_follow_work_in_flight_and_in_an_open_batch
    graphs::a_change_leaves_earlier_replays_as_they_were
    graphs::a_replay_is_ordered_by_the_buffers_that_the_graph_has_now
    hidden::opencls_printf_is_out_before_its_fence_is_done
    host_calls::printf_answers_with_the_length_and_a_trap_repeats_the_last_words
    memory::every_length_survives_every_route
    memory::a_copy_longer_than_a_packet_or_the_staging_memory_arrives_whole
    memory::a_fill_repeats_elements_of_each_width
    ordering::a_batch_may_outgrow_the_queue
    ordering::waiting_for_an_open_batch_is_an_error
    ordering::a_queue_waits_for_another_queues_use_of_its_buffers
    ordering::work_outlives_its_queue_its_module_and_its_buffers
    ordering::an_awaited_fence_wakes_its_latest_task
    ordering::threads_with_their_own_queues_share_a_module_and_an_input
    queues::a_stuck_queue_can_be_ended_and_the_gpu_goes_on
    queues::timestamps_span_the_work_between_them
    reports::a_use_after_free_names_the_allocation_and_the_kernels
    reports::a_trap_names_its_kernel
    sharing::two_runtimes_take_turns_with_a_buffer_that_outlives_the_first
    timing::each_timing_is_its_own_kernels_and_leaves_out_the_queue
    transfers::large_copies_keep_their_queues_order
    transfers::a_pitched_copy_moves_its_box_and_nothing_else
    transfers::managed_memory_serves_the_host_and_kernels_with_any_driver
    views::random_work_on_views_by_two_queues_and_the_host_matches_a_vector
""".split()

# Their code objects are built for no other family.
ON_GFX11 = """
    cooperative::a_launch_after_one_that_failed_works
    globals::a_constructor_that_traps_fails_its_module_and_nothing_else
    hidden::a_kernel_that_lists_every_argument_runs
    linking::the_first_library_that_defines_a_symbol_gives_it_and_waits_for_its_importer
    linking::a_dropped_library_lasts_until_its_importers_work_and_destructors_are_done
""".split()

ON_TWO_GPUS = """
    failures::a_fault_leaves_other_gpus_working
    ordering::a_queue_waits_for_a_fence_of_another_gpu
    peers::kernels_of_two_gpus_take_turns_at_one_buffer
    peers::a_queue_copies_to_and_from_a_peer_and_keeps_what_is_dropped
""".split()

ROWS = [on(machine, test, group="rust") for machine in FOR_CLIENTS for test in ON_ANY_CHIP]
ROWS += [
    on(it, test, group="rust") for it in FOR_CLIENTS if "gfx1100" in it.gpus for test in ON_GFX11
]
ROWS += [on(SAMPLE_PAIR, test) for test in ON_TWO_GPUS]


@cache
def executable(name, *command):
    built = cargo(*command, "--workspace", "--message-format=json")
    messages = [json.loads(line) for line in built.splitlines() if line.startswith("{")]
    [path] = [it["executable"] for it in messages if it.get("target", {}).get("name") == name]
    return path


@pytest.mark.parametrize(
    "machine, test", ROWS, ids=lambda it: it.replace("::", ".") if isinstance(it, str) else None
)
def test_rust_api(guests, seconds, machine, test):
    # Each has a process of its own, since some lose their GPU.
    command = [executable("api", "test", "--test=api", "--no-run"), "--exact", test]
    ending = guests.run(machine, test, command, {"HSA_TEST_REAL_DRIVER": "1"}, seconds)
    print(ending.output, ending.messages)
    assert ending.status == 0
    assert "test result: ok. 1 passed" in ending.output
    assert ending.counters["aql_packets"] + ending.counters["sdma_packets"], "the card did nothing"


@pytest.mark.parametrize("machine", [on(machine, group="rust") for machine in FOR_CLIENTS])
def test_a_transformer_as_a_replayed_graph(guests, seconds, machine):
    command = [executable("graph", "build", "--example=graph")]
    ending = guests.run(machine, "graph", command, {}, seconds)
    print(ending.output, ending.messages)
    assert ending.status == 0
    assert "with 19 kernels a token, as the host does" in ending.output
    assert ending.counters["dispatches"] >= 8 * 19
