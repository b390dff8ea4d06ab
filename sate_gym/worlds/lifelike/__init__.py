"""The level `lifelike`: rooms of many kinds, people who look alike, and cameras with the faults of real ones.

Where its layout or an asker resembles a plain level's, it draws its random numbers in another order. Released questions
never change, so the two cannot be made one.
"""
