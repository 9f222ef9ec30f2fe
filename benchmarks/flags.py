"""Are bad masks flagged and sound ones left alone, and does the expected Dice rank them?

python benchmarks/flags.py HEART LA2018 SCRATCH

The bundled model, and one fine-tuned from it on five LA2018 scans, each get the Heart scans that they never trained on
and LA2018's last 60. Each scan comes whole, and with artefacts of kinds that no calibration has seen.
"""

import numpy as np
from bundled import fine_tuned
from common import paths, save
from scipy import fft, stats
from scoring import TUNED_ON, judged, names_in, opened, subjects

from autoatria.geometry.box import Box
from autoatria.models.folder import BUNDLED

BAD_DICE, SOUND_DICE = 0.8, 0.87
# So that the few whole chests weigh about a third of the pool.
COPIES = {"heart": 18, "la2018": 2}


def ghosted(image, box, strength, random):
    axis = random.integers(3)
    shift = round(box.shape[axis] * random.uniform(0.2, 0.6))
    return image + strength * (np.roll(image, shift, axis) + 0.5 * np.roll(image, -shift, axis))


def moved(image, box, strength, random):
    """Take runs of k-space lines with the patient at another place."""
    axis = random.integers(3)
    size = image.shape[axis]
    shifts = np.repeat(random.normal(0, strength * box.shape[axis] / 3, size), 3)[:size]
    phases = np.exp(-2j * np.pi * fft.fftfreq(size) * shifts).astype(np.complex64)
    return np.abs(fft.ifft(fft.fft(np.moveaxis(image, axis, -1)) * phases)).transpose(np.insert([0, 1], axis, 2))


def striped(image, box, strength, random):
    """A spike in k-space lays a wave over the picture."""
    waves = random.uniform(-6, 6, 3) / box.shape
    phase = sum(np.float32(2 * np.pi * wave) * axis for wave, axis in zip(waves, np.ogrid[*map(slice, image.shape)]))
    return np.abs(image + 1.5 * strength * image[box.slices].mean() * np.sin(phase, dtype=np.float32))


def with_metal(image, box, strength, random):
    """A device takes the signal from a ball, and piles it up around."""
    centre = box.low + random.uniform(0.2, 0.8, 3) * box.shape
    places = zip(np.ogrid[*map(slice, image.shape)], centre, box.shape)
    apart = np.sqrt(sum(((axis - middle) / size).astype(np.float32) ** 2 for axis, middle, size in places))
    apart /= 0.1 + 0.5 * strength
    return image * (np.minimum(apart, 1) ** 6 + np.exp(-((6 * (apart - 1.1)) ** 2)))


def with_lost_slices(image, box, strength, random):
    return image * np.repeat(random.random(image.shape[2]) > 0.7 * strength, 3)[: image.shape[2]]


def folded_over(image, box, strength, random):
    axis = random.integers(3)
    return image + 1.5 * strength * np.roll(np.flip(image, (axis + 1) % 3), box.shape[axis] // 2, axis)


ARTEFACTS = (ghosted, moved, striped, with_metal, with_lost_slices, folded_over)


def pool(sets):
    """Yield each scan whole and with artefacts, with the name of its set and of its artefact."""
    random, number = np.random.default_rng(2), 0
    for name, own in sets.items():
        for subject in own:
            yield name, "none", subject
            box = Box.bounding(subject.references["LA"])
            for _ in range(COPIES[name]):
                artefact, number = ARTEFACTS[number % len(ARTEFACTS)], number + 1
                image = artefact(subject.image, box, random.uniform(0.1, 1), random)
                yield name, artefact.__name__, subject.changed(image=image.astype(np.float32))


def verdict(rows):
    bad, sound = [row for row in rows if row["dice"] < BAD_DICE], [row for row in rows if row["dice"] > SOUND_DICE]
    whole = [row for row in rows if (row["set"], row["artefact"]) == ("la2018", "none")]
    ranks = stats.spearmanr([row["expected_dice"] for row in rows], [row["dice"] for row in rows]).statistic
    groups = {"bad": bad, "sound": sound, "undamaged_la2018": whole}
    counts = {
        name: {"masks": len(own), "flagged": sum(bool(row["flags"]) for row in own)} for name, own in groups.items()
    }
    missed = [
        {key: row[key] for key in ("set", "artefact", "dice", "expected_dice")} for row in bad if not row["flags"]
    ]
    return {"masks": len(rows), **counts, "rank_correlation": round(float(ranks), 3), "missed": missed}


def main():
    options = paths(__doc__, "heart", "la2018", "scratch").parse_args()
    models = {"bundled": opened(BUNDLED), "fine_tuned": fine_tuned(BUNDLED, options.la2018, options.scratch)}
    sets = {
        "heart": subjects(options.heart, {"LA": None}, unseen_by=models["bundled"]),
        "la2018": subjects(options.la2018, {"LA": None}, names=names_in(options.la2018)[TUNED_ON:]),
    }
    rows = {name: [] for name in models}
    for source, artefact, subject in pool(sets):
        for name, own in models.items():
            rows[name].append(judged(own, subject, "LA") | {"set": source, "artefact": artefact})
    save("flags", {name: verdict(own) for name, own in rows.items()})


if __name__ == "__main__":
    main()
