package service

import (
	"fmt"
	"strconv"
	"strings"
)

// Account is the Linux account that services run under by default.
const Account = "metrelay"

const hardening = `NoNewPrivileges=yes
ProtectSystem=strict
ProtectHome=read-only
PrivateDevices=yes
ProtectClock=yes
ProtectControlGroups=yes
ProtectHostname=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
ProtectProc=invisible
LockPersonality=yes
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
SystemCallArchitectures=native
SystemCallFilter=@system-service
SystemCallErrorNumber=EPERM
`

// Unit returns the systemd unit that runs program by a plan, under an account.
func Unit(description, program, account string, plan Plan) string {
	var words []string
	for _, word := range append([]string{program}, plan.Args...) {
		words = append(words, strings.ReplaceAll(quote(word), "$", "$$"))
	}
	unit := fmt.Sprintf(`[Unit]
Description=%s
After=network.target remote-fs.target
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart=%s
User=%s
Restart=always
RestartSec=2
TimeoutStartSec=10min
WatchdogSec=2min
LimitNOFILE=65536
`, description, strings.Join(words, " "), account)
	for _, path := range append([]string{plan.State}, plan.Write...) {
		if path != "" {
			unit += "ReadWritePaths=" + quote("-"+path) + "\n"
		}
	}
	if plan.ReadAll {
		// CAP_LEASE lets it ask whether another account's file is open for writing.
		unit += "AmbientCapabilities=CAP_DAC_READ_SEARCH CAP_LEASE\n"
		unit += "CapabilityBoundingSet=CAP_DAC_READ_SEARCH CAP_LEASE\n"
	} else {
		unit += "CapabilityBoundingSet=\nPrivateTmp=yes\n"
	}
	return unit + hardening + "\n[Install]\nWantedBy=multi-user.target\n"
}

// quote makes a text one word of a unit, which takes C's escapes and gives % a meaning.
func quote(word string) string { return strings.ReplaceAll(strconv.Quote(word), "%", "%%") }
