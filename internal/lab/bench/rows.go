package bench

// Rows lists the benchmarks. A row is a file with a function that calls [Bench.Measure] for each of its cases.
func Rows() []Row {
	return []Row{
		{"uplink", "a backlog over 2 Mbit/s and 40 ms, with each kind of report", uplink},
		{"recovery", "live reports while the backlog of an outage drains over that link", recovery},
		{"reconnect", "the first report after that link returns", reconnect},
		{"mixed", "live and urgent reports among radar files on that link", mixed},
		{"steady", "1,200 reports a second over 40 ms", steady},
		{"lan", "a backlog with no link limit, on one node and on three", lan},
		{"batches", "that backlog to 2 and to 20 subscribers that take batches", batches},
		{"paper", "2,400 stations on their own connections report in one second, to 1, 2 and 8 nodes", paper},
		{"fanout", "20 subscribers that each get every report", fanout},
		{"memory", "the servers' memory with a backlog of 1,000,000", memory},
		{"stopped", "one of two consumers stopped through 1,000,000 reports", stoppedRow},
		{"ledger", "indexing 20,000,000 reports of 70,000 stations, and every query on them", ledger},
		{"soak", "steady for half an hour, with a short retention", soak},
		{"station", "the station agent: from a file to the broker, and what it costs its PC", stationRow},
		{"match", "the index of 10,000 subscriptions, beside evaluating each filter", matchRow},
		{"push-pull", "1 to 100 consumers, by subscription and by polling", pushPull},
		{"commands", "the commands and endpoints, at their usual size and at ten times that", commands},
		{"split", "two ingests that share the load by topic, beside one", splitRow},
		{"database", "rows of a PostgreSQL outbox", database},
		{"satellite", "2 Mbit/s with 1% loss under the kernel's TCP, at 600 ms and at 40 ms", inNamespace(satellite)},
		{"large", "files of over 15 MiB from folder to folder, beside FTP, and through kills", inNamespace(largeRow)},
	}
}
