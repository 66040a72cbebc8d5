#!/bin/sh
# Runs after an install or an upgrade. The settings and the state belong to no package, so neither replaces them.
set -e
program=@PROGRAM@
[ -e "/usr/lib/systemd/system/$program.service" ] || exit 0

id metrelay >/dev/null 2>&1 || useradd --system --user-group --no-create-home --shell /usr/sbin/nologin metrelay
install -d -m 755 /etc/metrelay /var/lib/metrelay
[ -e "/var/lib/metrelay/$program" ] || install -d -m 700 -o metrelay -g metrelay "/var/lib/metrelay/$program"
# Empty, for init to fill: it keeps the file's owner.
[ -e "/etc/metrelay/$program.toml" ] || install -m 600 -o metrelay -g metrelay /dev/null "/etc/metrelay/$program.toml"

if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  systemctl try-restart "$program.service"
fi
if [ ! -s "/etc/metrelay/$program.toml" ]; then
  echo "Next: $program init --config /etc/metrelay/$program.toml ..., then: systemctl enable --now $program"
fi
