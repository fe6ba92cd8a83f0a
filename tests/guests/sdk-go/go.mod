module sdk-go

go 1.25

require sandplug.invalid/sandplug v0.0.0

// `sandplug build` puts the SDK here.
replace sandplug.invalid/sandplug => ./.sandplug/guest-sdk/go
