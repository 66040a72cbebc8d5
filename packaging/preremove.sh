#!/bin/sh
# Stops the service on a removal (dpkg says "remove", rpm 0), and not on an upgrade. Unsent reports stay in the spool.
set -e
program=@PROGRAM@
case $1 in remove | 0) ;; *) exit 0 ;; esac
if [ -d /run/systemd/system ] && [ -e "/usr/lib/systemd/system/$program.service" ]; then
  systemctl disable --now "$program.service"
fi
