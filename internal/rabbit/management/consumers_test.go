package management

import (
	"encoding/json"
	"testing"
)

func TestAConsumerWithNoStatisticsYetIsListed(t *testing.T) {
	var consumers []Consumer
	err := json.Unmarshal([]byte(`[{"consumer_tag":"new","channel_details":[]},{"channel_details":{"user":"mdos"}}]`),
		&consumers)
	if err != nil || consumers[0].Tag != "new" || consumers[1].Channel.User != "mdos" {
		t.Errorf("%+v, %v", consumers, err)
	}
}
