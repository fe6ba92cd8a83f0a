import * as wit from "sandplug:host/volumes@0.1.1";

import { host } from "./failure.ts";
import { Files } from "./files.ts";
import { configured } from "./handle.ts";
import { refuseUnknown } from "./options.ts";

/** Settings for a new volume. */
export interface VolumeOptions {
  /** Up to 128 bytes. One in use fails as `volume.exists`. Default: a random name. */
  name?: string | undefined;
  /** Whether it outlives the instance, until it is deleted. Needs `kept.volumes`. */
  kept?: boolean | undefined;
}

/** A folder that outlives the sandboxes that mount it. Needs `volumes`. */
export class Volume {
  /** Refers to one that exists. */
  constructor(readonly name: string) {}

  /** Creates an empty volume. */
  static create({ name, kept = false, ...unknown }: VolumeOptions = {}): Volume {
    refuseUnknown(unknown);
    const options = configured(new wit.VolumeOptions(), (it) => {
      if (name !== undefined) it.setName(name);
      it.setKept(kept);
    });
    return new Volume(host(() => wit.createVolume(options)));
  }

  /** The instance's volumes and those that its scope keeps, sorted by name. */
  static list(): Volume[] {
    return host(() => wit.listVolumes()).map((name) => new Volume(name));
  }

  /** Its content, with no sandbox. Paths start at its top, and it has no users. */
  get files(): Files {
    return new Files(() => wit.volumeFiles(this.name));
  }

  /** Deletes it with its content. While it is mounted, some providers refuse. */
  delete(): void {
    host(() => wit.deleteVolume(this.name));
  }
}
