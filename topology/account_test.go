package topology_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/topology"
)

func TestAccountsHoldHeadersToTheKey(t *testing.T) {
	accounts := topology.NewAccounts(map[string]topology.Account{
		"58847": {Name: "58847", Role: topology.RoleStation, Centre: "BEFZ"},
		"gate":  {Name: "gate", Role: topology.RoleGateway, Stations: []string{"F2002", "F1001"}},
		"BEFZ":  {Name: "BEFZ", Role: topology.RoleProvince},
	})
	report := func(key, sender, station, centre string) *envelope.Report {
		return &envelope.Report{Key: key, Header: envelope.Header{Sender: sender, Station: station, Centre: centre}}
	}
	for i, c := range []struct {
		err  error
		want string
	}{
		{accounts.Check(report("R.58847.x", "58847", "58847", "BEFZ")), "<nil>"},
		{accounts.Check(report("R.58847.x", "58847", "", "BEFZ")), "<nil>"},
		{accounts.Check(report("R.58847.x", "58848", "58847", "BEFZ")), `sender "58848"`},
		{accounts.Check(report("R.58847.x", "58847", "58848", "BEFZ")), `station "58848"`},
		{accounts.Check(report("R.58847.x", "58847", "58847", "BEHZ")), `centre "BEHZ"`},
		{accounts.Check(report("R.gate.x", "gate", "F1001", "BEFZ")), "<nil>"},
		{accounts.Check(report("R.gate.x", "gate", "F3003", "BEFZ")), `station "F3003"`},
		{accounts.Check(report("R.older.x", "RabbitMQ57359", "57359", "BCWH")), "<nil>"},
		{(*topology.Accounts)(nil).Check(report("R.58847.x", "any", "any", "any")), "<nil>"},
		{accounts.CheckBundle("B.BEFZ", "BEFZ", report("R.x", "x", "", "BEFZ")), "<nil>"},
		{accounts.CheckBundle("B.BEFZ", "BEHZ", report("R.x", "x", "", "BEHZ")), `bundle claims the centre "BEHZ"`},
		{accounts.CheckBundle("B.BEFZ", "BEFZ", report("R.x", "x", "", "BEHZ")), `report claims the centre "BEHZ"`},
		{accounts.CheckBundle("B.BCWH", "BCWH", report("R.x", "x", "", "BEHZ")), "<nil>"},
	} {
		if got := fmt.Sprint(c.err); !strings.Contains(got, c.want) {
			t.Errorf("case %d: got %s, want %s", i, got, c.want)
		}
	}
}
