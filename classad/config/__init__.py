"""HTCondor's configuration files, and the macro language that submit files share with them."""

from matchlog.classad.config.knobs import Config, default_config, read_config
from matchlog.classad.config.lines import Assignment

__all__ = ["Assignment", "Config", "default_config", "read_config"]
