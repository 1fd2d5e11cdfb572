import pytest

from fedmolar.flare.transfers import poll_seconds


def poll_times(sites, until):
    """When a site asks, after a task was issued at time 0."""
    times = [0]
    while times[-1] < until:
        times.append(times[-1] + poll_seconds(times[-1], sites))
    return times


@pytest.mark.parametrize(("task_seconds", "longest_wait"), [(0.05, 0.03), (0.5, 0.1), (2, 0.4), (600, 0.5)])
def test_the_next_task_waits_for_a_small_part_of_the_last_ones_time(task_seconds, longest_wait):
    assert poll_times(3, task_seconds)[-1] - task_seconds <= longest_wait


def test_a_long_round_is_polled_hardly_more_than_twice_a_second():
    assert 1200 <= len(poll_times(3, 600)) < 1220


@pytest.mark.parametrize(("sites", "per_second"), [(1, 100), (8, 100), (50, 100), (256, 512)])
def test_many_sites_do_not_flood_the_server(sites, per_second):
    assert sites / poll_seconds(0, sites) == pytest.approx(per_second)
