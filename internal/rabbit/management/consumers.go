package management

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
)

// A Consumer is one reader of a queue. Its Channel is empty until the broker has gathered its statistics.
type Consumer struct {
	Tag   string `json:"consumer_tag"`
	Queue struct {
		Name string `json:"name"`
	} `json:"queue"`
	Channel channel `json:"channel_details"`
}

type channel struct {
	User       string `json:"user"`
	Host       string `json:"peer_host"`
	Connection string `json:"connection_name"`
}

// UnmarshalJSON takes the [] that stands for a channel with no statistics, over which rabbit-hole gives up the whole
// list.
func (c *channel) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return nil
	}
	type fields channel
	return json.Unmarshal(data, (*fields)(c))
}

// Consumers lists the virtual host's consumers. A new one shows after some seconds.
func (c *Client) Consumers() (consumers []Consumer, err error) {
	request, err := http.NewRequest(http.MethodGet, c.Endpoint+"/api/consumers/"+url.PathEscape(c.VHost), nil)
	if err != nil {
		return nil, err
	}
	request.SetBasicAuth(c.Username, c.Password)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&consumers)
	return consumers, err
}
