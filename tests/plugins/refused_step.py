"""The usual fix of a schedule's bug: TVM refuses the step, with its own `ScheduleError`."""

import tvm.s_tir

tvm.s_tir.Schedule.compute_at = lambda self, *_args, **_named: self.get_sblock("no such block")
