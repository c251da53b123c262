"""Installs exactly the lower bounds that setup.cfg declares. Run by tox -e lowest."""

import configparser
import subprocess
import sys

if __name__ == "__main__":
    setup = configparser.ConfigParser()
    setup.read("setup.cfg")
    wanted = setup["options"]["install_requires"].split()
    pins = [line.partition(",")[0].replace(">=", "==") for line in wanted]
    subprocess.run([sys.executable, "-m", "pip", "install", *pins, "-e", ".[test]"], check=True)
