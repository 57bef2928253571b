from .correction import Restored as Restored
from .correction import restore_frames as restore_frames
from .diagnosis import diagnose_tip as diagnose_tip
from .findings import SecondApex as SecondApex
from .findings import Stretch as Stretch
from .findings import TipDiagnosis as TipDiagnosis
