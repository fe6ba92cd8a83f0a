//! `sandboxes`: the settings for a new one.

use sandplug_sandbox::{
    Expiry, HeaderRule, Mount, Network, Proxy, SandboxPath, SandboxSpec, Timers,
};
use wasmtime::component::Resource;

use super::{Draft, InstanceState, failures::mirror, parse_json, seconds, wit::sandboxes as wit};

pub type SandboxOptions = Draft<SandboxSpec>;

mirror!(wit::Expiry, Expiry, [Destroy, Pause, Stop]);

impl wit::HostSandboxOptions for InstanceState {
    async fn new(&mut self) -> wasmtime::Result<Resource<SandboxOptions>> {
        self.draft(self.gate.sandboxes().default_spec(), 0)
    }

    async fn set_template(
        &mut self,
        options: Resource<SandboxOptions>,
        template: String,
    ) -> wasmtime::Result<()> {
        self.amend(&options, template.len(), |spec| spec.template = template)
    }

    async fn set_env(
        &mut self,
        options: Resource<SandboxOptions>,
        name: String,
        value: String,
    ) -> wasmtime::Result<()> {
        self.amend(&options, name.len() + value.len(), |spec| spec.env.extend([(name, value)]))
    }

    async fn set_secret_env(
        &mut self,
        options: Resource<SandboxOptions>,
        name: String,
        secret: String,
    ) -> wasmtime::Result<()> {
        let value = self.gate.secrets().for_env(&secret).await;
        let bytes = name.len() + value.as_ref().map_or(0, String::len);
        self.try_amend(&options, bytes, |it| value.map(|value| it.env.extend([(name, value)])))
    }

    async fn add_header_rule(
        &mut self,
        options: Resource<SandboxOptions>,
        host: String,
        name: String,
        value: String,
    ) -> wasmtime::Result<()> {
        let bytes = host.len() + name.len() + value.len();
        self.amend(&options, bytes, |spec| {
            spec.outbound.headers.push(HeaderRule::new(host, name, value));
        })
    }

    async fn add_identity(
        &mut self,
        options: Resource<SandboxOptions>,
        name: String,
        audience: String,
    ) -> wasmtime::Result<()> {
        self.amend(&options, name.len() + audience.len(), |spec| {
            spec.outbound.identities.extend([(name, audience)]);
        })
    }

    async fn attach_secret(
        &mut self,
        options: Resource<SandboxOptions>,
        name: String,
        secret: String,
    ) -> wasmtime::Result<()> {
        self.amend(&options, name.len() + secret.len(), |spec| {
            spec.outbound.secrets.extend([(name, secret)]);
        })
    }

    async fn set_proxy(
        &mut self,
        options: Resource<SandboxOptions>,
        url: String,
        login: Option<String>,
    ) -> wasmtime::Result<()> {
        let bytes = url.len() + login.as_ref().map_or(0, String::len);
        let login = match login {
            Some(name) => self.gate.secrets().proxy_login(name).await.map(Some),
            None => Ok(None),
        };
        self.try_amend(&options, bytes, |spec| {
            login.map(|login| spec.outbound.proxy = Some(Proxy::new(url, login)))
        })
    }

    async fn set_vendor_option(
        &mut self,
        options: Resource<SandboxOptions>,
        name: String,
        json: String,
    ) -> wasmtime::Result<()> {
        // Parsed, a value takes many times its text.
        let bytes = name.len() + json.len().saturating_mul(32);
        self.try_amend(&options, bytes, |spec| {
            parse_json(&json).map(|value| spec.vendor_options.extend([(name, value)]))
        })
    }

    async fn set_label(
        &mut self,
        options: Resource<SandboxOptions>,
        name: String,
        value: String,
    ) -> wasmtime::Result<()> {
        self.amend(&options, name.len() + value.len(), |spec| spec.labels.extend([(name, value)]))
    }

    async fn set_lifetime_seconds(
        &mut self,
        options: Resource<SandboxOptions>,
        count: u32,
    ) -> wasmtime::Result<()> {
        self.amend(&options, 0, |spec| spec.lifetime = seconds(count))
    }

    async fn set_cpus(
        &mut self,
        options: Resource<SandboxOptions>,
        count: u32,
    ) -> wasmtime::Result<()> {
        self.amend(&options, 0, |spec| spec.size.cpus = Some(count))
    }

    async fn set_memory_mib(
        &mut self,
        options: Resource<SandboxOptions>,
        mib: u32,
    ) -> wasmtime::Result<()> {
        self.amend(&options, 0, |spec| spec.size.memory_mib = Some(mib))
    }

    async fn set_disk_mib(
        &mut self,
        options: Resource<SandboxOptions>,
        mib: u32,
    ) -> wasmtime::Result<()> {
        self.amend(&options, 0, |spec| spec.size.disk_mib = Some(mib))
    }

    async fn set_region(
        &mut self,
        options: Resource<SandboxOptions>,
        region: String,
    ) -> wasmtime::Result<()> {
        self.amend(&options, region.len(), |spec| spec.placement.region = Some(region))
    }

    async fn set_spot(
        &mut self,
        options: Resource<SandboxOptions>,
        spot: bool,
    ) -> wasmtime::Result<()> {
        self.amend(&options, 0, |spec| spec.placement.spot = spot)
    }

    async fn set_disposable(
        &mut self,
        options: Resource<SandboxOptions>,
        disposable: bool,
    ) -> wasmtime::Result<()> {
        let durable = !disposable && self.gate.sandboxes().default_spec().durable;
        self.amend(&options, 0, |spec| spec.durable = durable)
    }

    async fn set_ephemeral(
        &mut self,
        options: Resource<SandboxOptions>,
        ephemeral: bool,
    ) -> wasmtime::Result<()> {
        self.amend(&options, 0, |spec| spec.placement.ephemeral = ephemeral)
    }

    async fn set_gpus(
        &mut self,
        options: Resource<SandboxOptions>,
        count: u32,
        gpu_type: Option<String>,
    ) -> wasmtime::Result<()> {
        self.amend(&options, gpu_type.as_ref().map_or(0, String::len), |spec| {
            spec.placement.gpus = count;
            spec.placement.gpu_type = gpu_type;
        })
    }

    async fn set_os(
        &mut self,
        options: Resource<SandboxOptions>,
        os: String,
    ) -> wasmtime::Result<()> {
        self.try_amend(&options, 0, |spec| os.parse().map(|os| spec.placement.os = os))
    }

    async fn set_snapshot(
        &mut self,
        options: Resource<SandboxOptions>,
        name: String,
    ) -> wasmtime::Result<()> {
        self.amend(&options, name.len(), |spec| spec.snapshot = Some(name))
    }

    async fn set_timers(
        &mut self,
        options: Resource<SandboxOptions>,
        timers: Resource<Timers>,
    ) -> wasmtime::Result<()> {
        let timers = self.table.delete(timers)?;
        self.amend(&options, 0, |spec| spec.timers = timers)
    }

    async fn set_network(
        &mut self,
        options: Resource<SandboxOptions>,
        rules: wit::NetworkRules,
    ) -> wasmtime::Result<()> {
        let bytes = rules.allow.iter().chain(&rules.deny).map(String::len).sum();
        self.try_amend(&options, bytes, |spec| {
            spec.network = Network::parse(&rules.allow, &rules.deny)?;
            Ok(())
        })
    }

    async fn set_public_ports(
        &mut self,
        options: Resource<SandboxOptions>,
        public: bool,
    ) -> wasmtime::Result<()> {
        self.amend(&options, 0, |spec| spec.public_ports = public)
    }

    async fn mount_volume(
        &mut self,
        options: Resource<SandboxOptions>,
        name: String,
        path: String,
    ) -> wasmtime::Result<()> {
        self.try_amend(&options, name.len() + path.len(), |spec| {
            spec.volumes.push(Mount::new(name, SandboxPath::parse(&path)?));
            Ok(())
        })
    }

    async fn drop(&mut self, options: Resource<SandboxOptions>) -> wasmtime::Result<()> {
        self.release(options)
    }
}

impl wit::HostTimers for InstanceState {
    async fn new(&mut self) -> wasmtime::Result<Resource<Timers>> {
        self.add(Timers::default())
    }

    async fn set_on_timeout(
        &mut self,
        timers: Resource<Timers>,
        action: wit::Expiry,
    ) -> wasmtime::Result<()> {
        self.table.get_mut(&timers)?.on_timeout = Some(action.into());
        Ok(())
    }

    async fn set_retention_seconds(
        &mut self,
        timers: Resource<Timers>,
        count: u32,
    ) -> wasmtime::Result<()> {
        self.table.get_mut(&timers)?.retention = Some(seconds(count));
        Ok(())
    }

    async fn set_idle(
        &mut self,
        timers: Resource<Timers>,
        count: u32,
        action: wit::Expiry,
    ) -> wasmtime::Result<()> {
        self.table.get_mut(&timers)?.idle = Some((seconds(count), action.into()));
        Ok(())
    }

    async fn set_wake_on_request(
        &mut self,
        timers: Resource<Timers>,
        wake: bool,
    ) -> wasmtime::Result<()> {
        self.table.get_mut(&timers)?.wake_on_request = Some(wake);
        Ok(())
    }

    async fn drop(&mut self, timers: Resource<Timers>) -> wasmtime::Result<()> {
        self.release(timers)
    }
}
