"""``make pretrained``: learn all that the hybrid ships with, from the development datasets."""

import sys

from calibration.cases import cases_by_submodel
from calibration.covariance import fit_covariance
from calibration.half_widths import fit_half_widths
from calibration.pretraining import development_rows, pretrain, pretrained_cases
from threadpoolctl import threadpool_limits

from evalkit.models.hybrid import pretrained
from evalkit.models.hybrid.settings import PRETRAINED, Settings, save_settings

# These indicators need measured neighbours, which the pretrained cases lack. So their weights are
# copied from the sub-model for a new kernel.
_FROM_MEASURED_ROWS = ("correction", "disagreement")


def fit_settings() -> dict[str, Settings]:
    settings = {}
    for submodel, cases in sorted(cases_by_submodel().items()):
        covariance = fit_covariance(cases)
        settings[submodel] = Settings(covariance, fit_half_widths(cases, covariance))
        print(f"{submodel}: from {sum(len(case.errors) for case in cases):,} rows.", flush=True)
    return settings


def main() -> int:
    with threadpool_limits(1):  # the matrices are small
        settings = fit_settings()
        frame = development_rows()
        pretrain(frame).save(pretrained.PATH)
        print(f"{pretrained.PATH.name}: from {len(frame):,} rows.", flush=True)

        covariance, widths = settings["new kernel"]
        kept = {sign: widths[sign] for sign in _FROM_MEASURED_ROWS if sign in widths}
        own = fit_half_widths(list(pretrained_cases(frame)), covariance)
        save_settings(settings | {PRETRAINED: Settings(covariance, own | kept)})
    return 0


if __name__ == "__main__":
    sys.exit(main())
