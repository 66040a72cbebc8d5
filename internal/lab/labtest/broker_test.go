package labtest_test

import (
	"path"
	"strings"
	"testing"

	"github.com/metrelay/metrelay/internal/lab"
	"github.com/metrelay/metrelay/internal/lab/labtest"
)

func TestVirtualHostsAreApartAndOnTheNamedVersion(t *testing.T) {
	labtest.EachVersion(t, func(t *testing.T, vhost lab.Access) {
		version := lab.Version(path.Base(t.Name()))
		overview, err := vhost.API().Overview()
		labtest.Must(t, err)
		if version == lab.Current && !strings.HasPrefix(overview.RabbitMQVersion, string(version)) {
			t.Errorf("the broker is %s", overview.RabbitMQVersion)
		}
		_, err = labtest.Channel(t, vhost.AMQP).QueueDeclare("Q", true, false, false, false, nil)
		labtest.Must(t, err)
		other := labtest.Channel(t, labtest.VhostOn(t, version).AMQP)
		if _, err := other.QueueDeclarePassive("Q", true, false, false, false, nil); err == nil {
			t.Error("one test's queue shows in another's virtual host")
		}
	})
}
