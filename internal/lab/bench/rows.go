package bench

// Rows lists the benchmarks. A row is a file with a function that calls [Bench.Measure] for each of its cases.
func Rows() []Row {
	return []Row{
		{"uplink", "a backlog over 2 Mbit/s and 40 ms, with each kind of report", uplink},
	}
}
