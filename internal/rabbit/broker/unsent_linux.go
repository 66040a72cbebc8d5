package broker

import (
	"net"

	"golang.org/x/sys/unix"
)

// limitUnsent makes a write wait while the kernel holds more than size bytes that it has not sent.
// If the kernel refuses, the pacer only learns later of a link that is full.
func limitUnsent(conn net.Conn, size int) {
	if raw, err := conn.(*net.TCPConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, size)
		})
	}
}
