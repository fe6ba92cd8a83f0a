// Has each library come up with 42.
package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/PuerkitoBio/goquery"
	"github.com/go-resty/resty/v2"
	"github.com/google/jsonschema-go/jsonschema"
	"github.com/google/uuid"
	"github.com/hashicorp/go-retryablehttp"
	"github.com/sashabaranov/go-openai"
	"github.com/tidwall/gjson"
	"github.com/yuin/goldmark"
	"gopkg.in/yaml.v3"
	"sandplug.invalid/sandplug"
)

type input struct {
	Library string `json:"library"`
	URL     string `json:"url"`
}

func main() {
	sandplug.Export(sandplug.Plugin{
		Name:         "libraries-go",
		Version:      "0.1.0",
		Capabilities: []sandplug.Capability{sandplug.HTTP},
		Tools: []sandplug.Tool{sandplug.NewTool("call", "Calls one.", func(in input) (string, error) {
			answer, err := call(in.Library, in.URL)
			return fmt.Sprint(answer), err
		})},
	})
}

func call(library, url string) (any, error) {
	switch library {
	case "net/http":
		return body(http.Get(url))
	case "go-retryablehttp":
		return body(retryablehttp.Get(url))
	case "resty":
		return resty.New().R().Get(url)
	case "go-openai":
		config := openai.DefaultConfig("none")
		config.BaseURL = url + "/v1"
		request := openai.ChatCompletionRequest{Model: "m"}
		answer, err := openai.NewClientWithConfig(config).CreateChatCompletion(context.Background(), request)
		if err != nil {
			return nil, err
		}
		return answer.Choices[0].Message.Content, nil
	case "goquery":
		page, err := goquery.NewDocumentFromReader(strings.NewReader("<p><b>42</b>"))
		return page.Find("p b").Text(), err
	case "jsonschema-go":
		schema, err := jsonschema.For[[42]int](nil)
		return *schema.MaxItems, err
	case "uuid":
		return len(uuid.New().URN()) - len("urn"), nil
	case "gjson":
		return gjson.Get(`{"a": [42]}`, "a.0"), nil
	case "goldmark":
		var page strings.Builder
		err := goldmark.Convert([]byte("*42*"), &page)
		return strings.Trim(page.String(), "<>/pem\n"), err
	case "yaml.v3":
		var parsed map[string][]int
		err := yaml.Unmarshal([]byte("a: [42]"), &parsed)
		return parsed["a"][0], err
	}
	return nil, fmt.Errorf("no library %q", library)
}

func body(response *http.Response, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	return string(content), err
}
