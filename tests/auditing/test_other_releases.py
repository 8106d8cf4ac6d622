"""Synthetic releases, several releases of the same people, and the gates on groups."""

import numpy as np
import pandas as pd
import pytest
from support.releases import grouped_table, quick_audit, unrelated_table

import subdisc_sql as sd
from subdisc_sql.methods.auditing.options import audit_options
from subdisc_sql.methods.auditing.synthetic import excess_risk


def people(seed, rows=600):
    frame, rng = unrelated_table(seed, rows)
    return frame.assign(secret=np.where(frame["score"] + rng.normal(size=rows) > 0, "yes", "no"))


def against_control(release, **options):
    return sd.audit(release, "secret", original=people(0), control=people(1), **options)


def test_a_copy_scores_one_and_a_fresh_sample_zero():
    copy, fresh = against_control(people(0)[::-1]), against_control(people(2))
    assert (copy.status, copy.membership.risk, copy.inference.risk) == ("leak", 1, 1)
    assert (copy.copies.members, copy.copies.control) == (1, 0)
    assert fresh.status == "clear"
    assert fresh.membership.interval[0] == fresh.inference.interval[0] == 0
    assert fresh.inference.control > 0.55
    assert {"members", "control", "risk"} <= fresh.to_dict()["membership"].keys()


def test_the_attacks_agree_with_brute_force():
    original, control = people(0), people(1)
    release = pd.concat([original[:300], people(2)[:300]], ignore_index=True)
    release["score"] += np.random.default_rng(0).normal(0, 0.01, 600)

    def attack(targets):
        def apart(name):
            own, theirs = targets[name].to_numpy()[:, None], release[name].to_numpy()
            is_number = name in ("age", "score")
            return (
                abs(own - theirs) / np.ptp(original[name]) if is_number else 1.0 * (own != theirs)
            )

        distance = sum(map(apart, ["age", "score", "region", "clinic"]))
        guesses = release["secret"].to_numpy()[distance.argmin(axis=1)]
        return (guesses == targets["secret"]).mean(), (distance + apart("secret")).min(axis=1)

    (right, near), (guessed, far) = attack(original), attack(control)
    found = against_control(release)
    assert (found.inference.members, found.inference.control) == pytest.approx((right, guessed))
    assert found.membership.members == (near < np.sort(far)[30]).mean()
    assert found.membership.interval[0] < 0.5 < found.membership.interval[1]


def test_a_few_copies_under_new_row_numbers_leak():
    original, control = people(0).assign(id=range(600)), people(1).assign(id=range(600, 1200))
    release = pd.concat([people(2)[20:], people(0)[:20]]).assign(id=range(600))
    found = sd.audit(release, "secret", original=original, control=control)
    assert (found.status, found.copies.members) == ("leak", 20 / 600)


def test_what_cannot_be_compared_is_never_clear():
    found = against_control(people(2).assign(age="adult"))
    assert found.status == "undecided"
    assert "age is text in the release" in found.doubts[0]


def test_a_control_of_the_same_people_is_refused():
    with pytest.raises(sd.InputError, match="rows of --control are also in --original"):
        sd.audit(people(0), "secret", original=people(0), control=people(0)[:300])


def test_the_interval_of_the_risk_holds_its_level():
    rng, options = np.random.default_rng(0), audit_options("y", {})
    draws = zip(rng.binomial(400, 0.72, 400), rng.binomial(300, 0.6, 400), strict=True)
    intervals = [excess_risk(hits, 400, others, 300, options).interval for hits, others in draws]
    assert np.mean([low <= 0.3 <= high for low, high in intervals]) == pytest.approx(
        0.95, abs=0.025
    )


@pytest.mark.parametrize("links", [["id"], ["town", "born"]])
def test_releases_that_are_harmless_alone_leak_joined(links):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": rng.permutation(300), "a": rng.choice(list("pq"), 300)})
    frame["b"] = rng.random(300) < 0.5
    frame["town"] = (frame["id"] % 10).astype(str).where(frame["id"] % 10 > 0)
    frame["born"] = frame["id"] // 10
    frame["secret"] = (frame["a"] == "p") ^ frame["b"]
    found = quick_audit([frame[[*links, "b"]][::-1], frame[[*links, "a", "secret"]]])
    assert [each.leak for each in found.audits] == [False, False, True]
    assert found.strongest.accuracy == 1
    assert "300 of the 300 rows" in found.notes[-1]


def test_releases_that_mostly_fail_to_join_are_never_clear():
    rng = np.random.default_rng(0)
    left = pd.DataFrame({"id": rng.permutation(1000), "years": rng.integers(0, 3, 1000)})
    later = left.assign(years=left["years"] + (left["id"] % 2), b=rng.random(1000) < 0.5)
    found = quick_audit([left.assign(secret=rng.random(1000) < 0.2), later])
    assert [each.status for each in found.audits] == ["clear", "clear", "undecided"]
    assert "Only 500 rows" in found.doubts[0]


def test_each_gate_fails_just_past_its_figure():
    frame, options = (
        grouped_table(1),
        {"quasi": ["zip", "band"], "ignore": ["salary", "zip", "band"]},
    )
    met = quick_audit(frame, "disease", min_k=33, min_l=5, max_t=0.197, **options)
    failed = quick_audit(frame, "disease", min_k=34, min_l=6, max_t=0.196, **options)
    assert (met.leak, met.failed_gates) == (False, ())
    assert (failed.leak, failed.status, len(failed.failed_gates)) == (True, "leak", 3)


def test_the_risk_in_the_population_is_sdcmicros():
    # The example of individual risk in the World Bank's "SDC Practice Guide". A letter is a key.
    weights = [180, 180, 215, 76, 186, 76, 180, 215, 186, 76]
    risks = [0.0054, 0.0054, 0.0251, 0.0126, 0.0282, 0.0126, 0.0290, 0.0251, 0.0074, 0.0074]
    frame = pd.DataFrame({"key": list("aabcdcefgg"), "w": weights, "secret": list("yyyyynnyny")})
    found = quick_audit(frame, quasi="key", weight="w", ignore=["key", "w"]).reidentification
    assert (found.population, round(found.max_risk, 4)) == (1570, 0.029)
    assert found.expected == pytest.approx(sum(risks), abs=5e-4)
