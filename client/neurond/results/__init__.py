"""What the client returns. Fields are named and documented as in proto/neurond/v1."""

from neurond.protocol.labels import Label
from neurond.results.columns import ColumnPreview, InputColumn, TablePreview
from neurond.results.decisions import Decision, Goal, OperatingPoint
from neurond.results.jobs import Dataset, Failure, Job, Learned, Reading, TrainResult
from neurond.results.monitoring import (
    Drift,
    DriftPeriod,
    DriftVerdict,
    HistogramBin,
    Monitoring,
    NetworkTraffic,
    RecentCalls,
    TrafficPeriod,
)
from neurond.results.outcomes import (
    LiveAccuracy,
    PeriodAccuracy,
    PredictionLog,
    RecordedOutcomes,
    VersionAccuracy,
)
from neurond.results.predictions import Classifications, Predictions
from neurond.results.progress import LatestRow, Leaderboard, Progress, Trial
from neurond.results.reasons import Explanation, Reason
from neurond.results.report import Report
from neurond.results.scores import (
    CalibrationBin,
    ClassScore,
    CompareResult,
    Comparison,
    Diagnostics,
    Evaluation,
    Importance,
    LabelScore,
    Mistake,
    Scores,
    TargetFit,
)
from neurond.results.store import Damage, StoreCheck, StoreContents
from neurond.results.tabular import Listing, Result
from neurond.results.thresholds import ThresholdResult
from neurond.results.tokens import NewToken, Token
from neurond.results.versions import (
    AliasMove,
    ColumnUse,
    History,
    Lineage,
    Network,
    Publication,
    Training,
    Version,
)

__all__ = [
    "AliasMove",
    "CalibrationBin",
    "ClassScore",
    "Classifications",
    "ColumnPreview",
    "ColumnUse",
    "CompareResult",
    "Comparison",
    "Damage",
    "Dataset",
    "Decision",
    "Diagnostics",
    "Drift",
    "DriftPeriod",
    "DriftVerdict",
    "Evaluation",
    "Explanation",
    "Failure",
    "Goal",
    "HistogramBin",
    "History",
    "Importance",
    "InputColumn",
    "Job",
    "Label",
    "LabelScore",
    "LatestRow",
    "Leaderboard",
    "Learned",
    "Lineage",
    "Listing",
    "LiveAccuracy",
    "Mistake",
    "Monitoring",
    "Network",
    "NetworkTraffic",
    "NewToken",
    "OperatingPoint",
    "PeriodAccuracy",
    "PredictionLog",
    "Predictions",
    "Progress",
    "Publication",
    "Reading",
    "Reason",
    "RecentCalls",
    "RecordedOutcomes",
    "Report",
    "Result",
    "Scores",
    "StoreCheck",
    "StoreContents",
    "TablePreview",
    "TargetFit",
    "ThresholdResult",
    "Token",
    "TrafficPeriod",
    "TrainResult",
    "Training",
    "Trial",
    "Version",
    "VersionAccuracy",
]
