// As much of Unity and ML-Agents as the package uses, with just enough behaviour to build a scene.
using System;
using System.Collections.Generic;
using System.Linq;

namespace UnityEngine
{
    public class TooltipAttribute : Attribute { public TooltipAttribute(string tooltip) { } }
    public enum PrimitiveType { Sphere, Cube }
    public enum LightType { Directional }
    public enum CameraClearFlags { SolidColor }
    public struct Color { public Color(float r, float g, float b) { } }
    public struct Vector2 { public Vector2(float x, float y) { } }
    public struct Vector3
    {
        public float x, y, z;
        public Vector3(float x, float y, float z) { this.x = x; this.y = y; this.z = z; }
        public static Vector3 zero => default;
        public static Vector3 right => new Vector3(1, 0, 0);
        public static Vector3 forward => new Vector3(0, 0, 1);
        public static Vector3 operator +(Vector3 a, Vector3 b) => new Vector3(a.x + b.x, a.y + b.y, a.z + b.z);
        public static Vector3 operator -(Vector3 a, Vector3 b) => new Vector3(a.x - b.x, a.y - b.y, a.z - b.z);
    }
    public struct Quaternion
    {
        public float x, z;
        public static Quaternion identity => default;
        public static Quaternion Euler(float x, float y, float z) => default;
    }
    public class GameObject
    {
        public static readonly List<Component> All = new List<Component>();
        public GameObject(string name) { }
        public Transform transform { get; } = new Transform();
        public bool activeSelf { get; private set; } = true;
        public void SetActive(bool value) => activeSelf = value;
        public T GetComponent<T>() => All.Where(item => item.gameObject == this).OfType<T>().FirstOrDefault();
        public T AddComponent<T>() where T : Component
        {
            var component = Activator.CreateInstance<T>();
            if (component is Unity.MLAgents.Agent && activeSelf) throw new Exception("It would start half configured.");
            component.gameObject = this;
            All.Add(component);
            return component;
        }
        public static GameObject CreatePrimitive(PrimitiveType type) => new GameObject("").AddComponent<Renderer>().gameObject;
    }
    public class Component { public GameObject gameObject { get; internal set; } public Transform transform => gameObject.transform; }
    public class MonoBehaviour : Component { }
    public class Transform
    {
        public Vector3 position { get; set; }
        public Vector3 localScale { get; set; }
        public Quaternion rotation { get; set; }
        public void Rotate(Vector3 axis, float angle) { }
    }
    public class Material { public Color color { get; set; } }
    public class Renderer : Component { public Material material { get; } = new Material(); }
    public class Light : Component { public LightType type { get; set; } }
    public class Camera : Component
    {
        public CameraClearFlags clearFlags { get; set; }
        public Color backgroundColor { get; set; }
        public float farClipPlane { get; set; }
    }
    public class Rigidbody : Component
    {
#if UNITY_6000_0_OR_NEWER
        public Vector3 linearVelocity { get; set; }
#else
        public Vector3 velocity { get; set; }
#endif
    }
    public static class Physics { public static Vector3 gravity { get; set; } }
    public static class Random { public static float Range(float minInclusive, float maxInclusive) => minInclusive; }
    public static class Mathf
    {
        public static float Abs(float f) => Math.Abs(f);
        public static float Clamp(float value, float min, float max) => Math.Clamp(value, min, max);
    }
    public static class Debug { public static void LogError(object message) => Console.Error.WriteLine(message); }
    public static class Application
    {
        public static bool runInBackground { get; set; }
        public static bool CanStreamedLevelBeLoaded(string levelName) => levelName == "InTheBuild";
        public static void Quit(int exitCode) => Environment.Exit(exitCode);
    }
}

namespace UnityEngine.SceneManagement
{
    public struct Scene { }
    public static class SceneManager { public static void LoadScene(string sceneName) => Console.WriteLine($"load {sceneName}"); }
}

namespace UnityEditor
{
    public enum BuildTarget { StandaloneLinux64 }
    public enum StandaloneBuildSubtarget { Player, Server }
    public struct BuildPlayerOptions
    {
        public string[] scenes { get; set; }
        public string locationPathName { get; set; }
        public BuildTarget target { get; set; }
        public int subtarget { get; set; }
    }
    public class EditorBuildSettingsScene { public bool enabled { get; set; } public string path { get; set; } }
    public static class EditorBuildSettings
    {
        public static EditorBuildSettingsScene[] scenes => new[]
        {
            new EditorBuildSettingsScene { enabled = true, path = "On" }, new EditorBuildSettingsScene { path = "Off" },
        };
    }
    public static class AssetDatabase
    {
        public static string GenerateUniqueAssetPath(string path) => path;
        public static bool DeleteAsset(string path) => true;
    }
    public static class EditorApplication { public static void Exit(int returnValue) => Environment.Exit(returnValue); }
    public static class BuildPipeline
    {
        public static Build.Reporting.BuildReport BuildPlayer(BuildPlayerOptions options)
        {
            Console.WriteLine($"{string.Join(" ", options.scenes)} {options.locationPathName} {(StandaloneBuildSubtarget)options.subtarget}");
            return new Build.Reporting.BuildReport();
        }
    }
}

namespace UnityEditor.Build.Reporting
{
    public enum BuildResult { Succeeded }
    public struct BuildSummary { public BuildResult result => BuildResult.Succeeded; }
    public class BuildReport { public BuildSummary summary => default; }
}

namespace UnityEditor.SceneManagement
{
    using UnityEngine.SceneManagement;

    public enum NewSceneSetup { EmptyScene }
    public enum NewSceneMode { Single }
    public static class EditorSceneManager
    {
        public static Scene NewScene(NewSceneSetup setup, NewSceneMode mode) => default;
        public static bool SaveScene(Scene scene, string dstScenePath) => true;
    }
}

namespace Unity.MLAgents
{
    public class EnvironmentParameters { public float GetWithDefault(string key, float defaultValue) => defaultValue; }
    public class Academy
    {
        public static Academy Instance { get; } = new Academy();
        public EnvironmentParameters EnvironmentParameters { get; } = new EnvironmentParameters();
    }
    public class DecisionRequester : UnityEngine.MonoBehaviour { public int DecisionPeriod; }
    public class Agent : UnityEngine.MonoBehaviour
    {
        public int MaxStep;
        public virtual void OnEpisodeBegin() { }
        public virtual void CollectObservations(Sensors.VectorSensor sensor) { }
        public virtual void OnActionReceived(Actuators.ActionBuffers actions) { }
        public void SetReward(float reward) { }
        public void EndEpisode() { }
    }
}

namespace Unity.MLAgents.Actuators
{
    public struct ActionSegment<T> { public T this[int index] => default; }
    public struct ActionBuffers { public ActionSegment<float> ContinuousActions => default; }
    public struct ActionSpec
    {
        public int NumContinuousActions { get; set; }
        public static ActionSpec MakeContinuous(int numActions) => new ActionSpec { NumContinuousActions = numActions };
    }
}

namespace Unity.MLAgents.Policies
{
    public enum ObservableAttributeOptions { Ignore, ExcludeInherited }
    public class BrainParameters { public int VectorObservationSize = 1; public Actuators.ActionSpec ActionSpec { get; set; } }
    public class BehaviorParameters : UnityEngine.MonoBehaviour
    {
        public string BehaviorName { get; set; }
        public BrainParameters BrainParameters { get; } = new BrainParameters();
        public ObservableAttributeOptions ObservableAttributeHandling { get; set; }
    }
}

namespace Unity.MLAgents.Sensors
{
    public class VectorSensor
    {
        internal int Written;
        public void AddObservation(UnityEngine.Vector2 observation) => Written += 2;
        public void AddObservation(UnityEngine.Vector3 observation) => Written += 3;
    }
    public class CameraSensorComponent : UnityEngine.MonoBehaviour
    {
        public UnityEngine.Camera Camera { get; set; }
        public int Width { get; set; }
        public int Height { get; set; }
        public int ObservationStacks { get; set; }
    }
}

namespace Unity.MLAgents.Sensors.Reflection
{
    public class ObservableAttribute : Attribute
    {
        internal readonly string Name;
        internal readonly int Stacks;
        public ObservableAttribute(string name = null, int numStackedObservations = 1) { Name = name; Stacks = numStackedObservations; }
    }
}
