package broker

import "net"

// limitUnsent does nothing, as Windows has no such limit.
func limitUnsent(net.Conn, int) {}
