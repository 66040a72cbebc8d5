package labtest

import (
	"slices"
	"testing"

	"github.com/metrelay/metrelay/internal/lab"
)

// Lab starts both tiers, each on a virtual host of the shared broker, and returns when reports can pass.
func Lab(t testing.TB, o lab.Options) *lab.Lab {
	t.Helper()
	programs := func(name string) string { return Program(t, name) }
	l, err := lab.New(t.TempDir(), programs, Vhost(t), Vhost(t), o)
	Must(t, err)
	t.Cleanup(func() {
		l.Close()
		for _, s := range slices.Concat(l.Province.Servers, l.National.Servers) {
			showOnFailure(t, s.Process)
		}
	})
	Must(t, l.Start())
	return l
}

func showOnFailure(t testing.TB, p *lab.Process) {
	if t.Failed() {
		t.Logf("%s said:\n%s", p.Name, p.Tail())
	}
}
