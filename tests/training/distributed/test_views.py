from topomix.training.distributed.heartbeats import Peer
from topomix.training.distributed.views import Census, View


def census(**beats):
    peers = {
        name: Peer(
            name, {"name": name, "position": 0, "fingerprint": {}}, {"wants": 2, "step": 5, **beat}, has_beaten=True
        )
        for name, beat in beats.items()
    }
    return Census(peers, View(1, list(peers), epoch_steps=3), timeout=30)


def test_the_site_that_others_cannot_reach_is_the_one_left_out():
    view = census(a={"unreachable": "c"}, b={"unreachable": "c", "step": 7}, c={"unreachable": "d"}, d={}).successor()
    assert (view.members, list(view.refused), view.step) == (["a", "b", "d"], ["c"], 7)


def test_a_short_silence_counts_only_once_connections_have_broken():
    for suspect, members in ((None, None), ("c", ["a", "b"])):
        known = census(a={"suspects": suspect}, b={}, c={"wants": None})
        known.peers["c"].silent = 3
        assert getattr(known.successor(), "members", None) == members
