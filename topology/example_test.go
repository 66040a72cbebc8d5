package topology_test

import (
	"fmt"

	"github.com/metrelay/metrelay/topology"
)

func ExampleDescribe() {
	empty := &topology.Live{Version: topology.Version{Major: 4, Minor: 2}}
	want, err := topology.Describe(topology.Province, []topology.Topic{{Name: "OBS"}}, empty)
	if err != nil {
		panic(err)
	}
	for _, b := range want.Bindings {
		fmt.Println(b.Source, b.RoutingKey, b.Destination)
	}
	// Output:
	// X.OBS R.# Q.OBS.Monitor
	// X.OBS H.# Q.OBS.Monitor
	// X.OBS P.# Q.OBS.PIECES
	// X.OBS R.# Q.OBS.TO.Server
	// X.OBS R.# Q.OBS.TO.BABJ
}
