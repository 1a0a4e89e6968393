import pickle
import threading
import time
import weakref

import pytest

from bids_prl.runtime.threads import computed_once, parallel_map
from bids_prl.runtime.workers import Workers

PATIENCE = 30  # seconds, after which threads that should have met never will


@pytest.mark.parametrize(("threads", "tasks"), [(1, 3), (2, 1), (2, 5), (4, 3)])
def test_nested_pieces_come_back_in_order_and_never_exceed_the_threads(threads, tasks):
    busy, most = set(), []

    def piece(number):
        busy.add(threading.get_ident())
        most.append(len(busy))
        time.sleep(0.002)
        busy.remove(threading.get_ident())
        return number

    def task(item, spread):
        return spread(lambda row: spread(piece, [(item, row, column) for column in range(3)]), range(4))

    expected = [[[(item, row, column) for column in range(3)] for row in range(4)] for item in range(tasks)]
    assert list(Workers(threads).coordinate(task, range(tasks))) == expected
    assert max(most) <= threads


def test_a_thread_whose_task_has_ended_takes_over_pieces_of_another():
    begun, together = threading.Event(), threading.Barrier(2, timeout=PATIENCE)

    def piece(_):
        begun.set()
        return together.wait()

    def task(item, spread):
        return begun.wait(PATIENCE) if item == "short" else sorted(spread(piece, range(2)))

    assert list(Workers(2).coordinate(task, ["short", "long"])) == [True, [0, 1]]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("error", [IndexError, KeyboardInterrupt])
def test_a_failing_piece_ends_its_task(threads, error):
    done = []

    def piece(number):
        if number == 4:
            raise error
        time.sleep(0.002)
        done.append(number)

    with pytest.raises(error):
        list(Workers(threads).coordinate(lambda _, spread: spread(piece, range(1000)), [0]))
    assert 4 <= len(done) < 999


def test_helpers_that_never_got_a_turn_hold_no_results():
    class Draws:
        pass

    together = threading.Barrier(2, timeout=PATIENCE)

    def task(_, spread):
        together.wait()
        references = list(map(weakref.ref, spread(lambda _: Draws(), range(3))))
        alive = [reference() for reference in references]
        together.wait()
        return alive

    assert list(Workers(2).coordinate(task, range(2))) == [[None] * 3] * 2


class Slow:
    def __init__(self, wait):
        self.wait, self.calls = wait, 0

    @computed_once
    def value(self):
        self.calls += 1
        return self.wait()


def test_a_value_is_computed_once_and_objects_do_not_wait_for_each_other():
    together = threading.Barrier(2, timeout=PATIENCE)
    first, second = Slow(together.wait), Slow(together.wait)
    values = list(parallel_map(lambda each: each.value, [first, first, first, second], 4))
    assert (sorted(set(values)), len(set(values[:3])), first.calls, second.calls) == ([0, 1], 1, 1, 1)


def test_an_object_pickles_with_its_value():
    slow = Slow(time.time)
    value = slow.value
    assert pickle.loads(pickle.dumps(slow)).value == value
