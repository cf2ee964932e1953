import shutil

import extension
import pytest
import torch
from extension import PATH, load


@pytest.fixture(scope="module", params=["libtorch", "methods"])
def k(request, tmp_path_factory):
    """The extension, and a copy that cannot find libtorch's functions."""
    if request.param == "libtorch":
        return extension.k
    module = load("kernels", shutil.copy(PATH, tmp_path_factory.mktemp("methods")))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch._C, "__file__", "nowhere")
        module.address(torch.ones(1))
    return module
