"""What a policy's rules would have done."""

import numpy as np

from askance.evaluation.figures import Backtest, Catch, RuleFigures
from askance.evaluation.money import Amounts
from askance.evaluation.scored_rows import Rows, bit
from askance.evaluation.truth import Truth
from askance.kernels.arrays import Bools
from askance.model.decision import NO_RULE, OUTCOME_NAMES, Outcome
from askance.policy.rules import Policy


def backtest(policy: Policy, rows: Rows, truth: Truth, amounts: Amounts) -> Backtest:
    def catch(chosen: Bools) -> Catch:
        frauds = int((truth.labels[chosen] == 1).sum()) if truth.frauds else None
        return Catch(**vars(truth.review(chosen)), frauds=frauds, money=amounts.of(chosen))

    stopped = rows.outcomes != Outcome.APPROVE
    # Whether each payment would be stopped by what comes after the rule in hand.
    otherwise = rows.flagged.copy()
    rules = []
    for at, rule in reversed(list(enumerate(policy.rules))):
        hits, stops = bit(rows.hits, at), rule.outcome != "approve"
        reached = hits & ((rows.rules >= at) | (rows.rules == NO_RULE))
        rules.append(
            RuleFigures(
                *rule,
                hits=catch(hits),
                alone=catch(reached & (otherwise != stops)),
                decided=int((rows.rules == at).sum()),
                undecided=int(bit(rows.undecided, at).sum()),
            )
        )
        if not rule.trial:
            otherwise = np.where(hits, stops, otherwise)
    outcomes = {str(name): catch(rows.outcomes == at) for at, name in enumerate(OUTCOME_NAMES)}
    return Backtest(policy.version, outcomes, catch(stopped), rules[::-1])
