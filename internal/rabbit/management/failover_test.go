package management

import (
	"strings"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestEachBrokerHostIsAnAddressOfTheAPI(t *testing.T) {
	var access Access
	labtest.Must(t, access.Broker.UnmarshalText([]byte("amqp://a:1@one/v,amqps://b:2@two:5671/v")))
	var got []string
	for _, address := range access.addresses() {
		got = append(got, address.String())
	}
	if strings.Join(got, " ") != "http://a:1@one:15672 https://b:2@two:15671" {
		t.Errorf("got %v", got)
	}
}

func TestACallReachesTheAddressThatAnswers(t *testing.T) {
	vhost := labtest.Vhost(t)
	frozen, first, second := labtest.Link(t, lab.Shape{}), labtest.Link(t, lab.Shape{}), labtest.Link(t, lab.Shape{})
	addresses := []string{frozen.Via(vhost.Management), first.Via(vhost.Management), second.Via(vhost.Management)}
	var access Access
	labtest.Must(t, access.Management.UnmarshalText([]byte(strings.Join(addresses, ","))))
	client, err := access.Client()
	labtest.Must(t, err)
	declare := func(name string) error {
		return Done(client.DeclareExchange(vhost.Vhost(), name, rabbithole.ExchangeSettings{Type: "fanout"}))
	}

	frozen.BlackHole()
	start := time.Now()
	labtest.Must(t, declare("one"))
	first.Cut()
	labtest.Must(t, declare("two"))
	if took := time.Since(start); took > timeout/3 {
		t.Errorf("two calls took %s", took)
	}
	_, err = vhost.API().GetExchange(vhost.Vhost(), "two")
	labtest.Must(t, err)

	frozen.Cut()
	second.Cut()
	err = client.Explain("declare", declare("three"))
	if err == nil {
		t.Fatal("a call succeeded with every address cut")
	}
	for _, address := range access.addresses() {
		password, _ := address.User.Password()
		if !strings.Contains(err.Error(), address.Host) || strings.Contains(err.Error(), ":"+password+"@") {
			t.Errorf("the error must name %s, and no password: %v", address.Host, err)
		}
	}
}
