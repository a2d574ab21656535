"""Run one described job, on the run's warm server where there is one."""

import sys

from affectflow.pipeline.jobs import runner, warm

runner.leave(warm.ask(sys.argv[1:]) if warm.serves(sys.argv[1]) else runner.main(sys.argv[1:]))
