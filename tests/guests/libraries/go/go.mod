module libraries-go

go 1.26.0

require (
	github.com/PuerkitoBio/goquery v1.14.0
	github.com/go-resty/resty/v2 v2.17.2
	github.com/google/jsonschema-go v0.4.3
	github.com/google/uuid v1.6.0
	github.com/hashicorp/go-retryablehttp v0.7.8
	github.com/sashabaranov/go-openai v1.43.0
	github.com/tidwall/gjson v1.21.0
	github.com/yuin/goldmark v1.8.7
	gopkg.in/yaml.v3 v3.0.1
	sandplug.invalid/sandplug v0.0.0
)

require (
	github.com/andybalholm/cascadia v1.3.5 // indirect
	github.com/hashicorp/go-cleanhttp v0.5.2 // indirect
	github.com/tidwall/match v1.1.1 // indirect
	github.com/tidwall/pretty v1.3.0 // indirect
	golang.org/x/net v0.62.0 // indirect
)

// `sandplug build` puts the SDK here.
replace sandplug.invalid/sandplug => ./.sandplug/guest-sdk/go
