import os
import subprocess
import sys

import pytest

SCRIPT = """
import os
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
from unbend.runtime import networks
session = networks._open_once(networks.SHIPPED_CALIBRATOR, is_small=False)
cpus = {cpu for thread_id in os.listdir("/proc/self/task") for cpu in os.sched_getaffinity(int(thread_id))}
print(session.get_session_options().intra_op_num_threads, *cpus)
"""


@pytest.mark.skipif(sys.platform != "linux" or os.cpu_count() < 2, reason="needs an affinity mask and two CPUs")
def test_onnx_runtime_threads_stay_inside_the_affinity_mask():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["1", str(min(os.sched_getaffinity(0)))]
